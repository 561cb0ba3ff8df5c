"""A workspace's files as the SDK's portable tar, which its other sandboxes read and write too."""

import io
import shutil
import tarfile
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, cast

from workstead import AccessError, Files, Workspace


def pack(fs: Files, root: str, skipped: Collection[Path]) -> io.IOBase:
    """`skipped` is relative to `root`, and is never read. Hard links become copies, since the SDK refuses them."""
    archive = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for folder, folders, files in fs.walk(root) if Path() not in skipped else ():
                here = Path(folder).relative_to(root)
                folders[:] = [name for name in folders if here / name not in skipped]
                for name in (*folders, *files):
                    if here / name not in skipped:
                        _add(tar, fs, f"{folder}/{name}", str(here / name))
    except BaseException:
        archive.close()
        raise
    archive.seek(0)
    return cast(io.IOBase, archive)


def _add(tar: tarfile.TarFile, fs: Files, path: str, name: str) -> None:
    facts = fs.stat(path, follow_symlinks=False)
    member = tarfile.TarInfo(name)
    member.mode, member.mtime = facts.mode, facts.mtime
    if facts.is_file:
        with fs.open(path, "rb") as file:
            member.size = file.seek(0, io.SEEK_END)  # a background process may have written since the stat
            file.seek(0)
            tar.addfile(member, file)
        return
    member.type = tarfile.DIRTYPE if facts.is_dir else tarfile.SYMTYPE
    member.linkname = "" if facts.is_dir else fs.readlink(path)
    tar.addfile(member)


def unpack(fs: Files, root: str, data: io.IOBase) -> None:
    with _on_disk(data) as archive:
        fs.import_from(archive, root)


def replace(ws: Workspace, root: str, data: io.IOBase, spared: Collection[Path]) -> None:
    """Make `root` hold the archive and `spared` alone. If that fails, it holds what it did."""
    with _on_disk(data) as archive:
        before = ws.history.snapshot()
        try:
            _clear(ws.fs, Path(root), {root / path for path in spared})
            ws.fs.import_from(archive, root)
        except BaseException:
            ws.history.restore(before)
            raise
        finally:
            with suppress(AccessError):  # an agent's token on a server has to leave it
                ws.history.delete_snapshot(before)


def _clear(fs: Files, folder: Path, spared: Collection[Path]) -> None:
    for child in (folder / name for name in fs.listdir(folder)):
        if any(child in path.parents for path in spared):
            _clear(fs, child, spared)
        elif child not in spared:
            fs.remove(child, recursive=True)


@contextmanager
def _on_disk(data: io.IOBase) -> Iterator[str]:
    """`import_from` checks it. The SDK's own check refuses a backslash or an absolute link, which `pack` may write."""
    with tempfile.TemporaryDirectory() as folder:
        with open(path := f"{folder}/snapshot.tar", "wb") as file:
            shutil.copyfileobj(cast(BinaryIO, data), file)
        yield path
