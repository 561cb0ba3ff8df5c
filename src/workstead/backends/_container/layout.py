"""Arrange an image's files in an empty root, around the paths that the container has of its own.

Every folder above one of those is made anew in that root. So no mount, and no file that we add, is ever reached
through one of the image's links.
"""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path, PurePosixPath

from workstead._errors import UnavailableError
from workstead.backends._container.contents import Contents

_MOST_OPTIONS = 6000  # bubblewrap takes 9,000


def mounts_around(contents: Contents, taken: Collection[str], amended: Mapping[str, Path]) -> list[str]:
    """`amended` holds folders of the host that stand in for those of the image's top folder."""
    above = {str(parent) for path in taken for parent in PurePosixPath(path).parents}
    options: list[str] = []

    def open_up(folder: str) -> None:
        top = "/" + folder.split("/")[1]
        real = contents.folder(folder)
        if top in amended:
            source = amended[top] / os.path.relpath(folder, top)
            real = folder if source.is_dir() and source.resolve() == source else real
        if real is None:
            return
        if top not in amended or real != folder:
            source = contents.on_host(real)
        for name in sorted({*os.listdir(source), *(path[1:] for path in amended if folder == "/")}):
            path = os.path.join(folder, name)
            entry = amended.get(path, source / name)
            if path in taken:
                continue
            if path in above:
                open_up(path)
            elif real != folder:
                options.extend(["--symlink", os.path.join(real, name), path])
            elif entry.is_symlink():
                options.extend(["--symlink", os.readlink(entry), path])
            elif entry.is_dir() or entry.is_file():
                options.extend(["--ro-bind", str(entry), path])
        if len(options) > _MOST_OPTIONS:
            raise UnavailableError(
                f"The image has too many entries in {folder} for the container to put its own paths among them. "
                "Move them, or any toolchain that is there, into a folder of their own."
            )

    open_up("/")
    return options


def amended_folder(contents: Contents, folder: str, files: Mapping[str, bytes | None]) -> Path:
    """A copy, by hard links, of one of the image's folders, in which `files` are replaced, or removed if None.

    It is made once and kept beside the image: a mount for each entry would slow every start.
    """
    version = hashlib.sha256(repr((folder, sorted(files.items()))).encode()).hexdigest()[:16]
    copy = contents.root.parent.resolve() / f"inside-{version}"
    if copy.exists():
        return copy
    draft = Path(tempfile.mkdtemp(prefix="inside-draft-", dir=copy.parent))
    try:
        if (real := contents.folder(folder)) == folder:
            _link_tree(contents.on_host(folder), draft, files)
        elif real:
            for name in set(os.listdir(contents.on_host(real))).difference(files):
                (draft / name).symlink_to(os.path.join(real, name))
        for name, data in files.items():
            if data is not None:
                with open(draft / name, "xb") as file:
                    file.write(data)
                    os.fchmod(file.fileno(), 0o755 if data.startswith(b"#!") else 0o644)
                    file.flush()
                    os.fsync(file.fileno())
        draft.chmod(0o755)
        draft.rename(copy)
    except OSError as error:
        shutil.rmtree(draft, ignore_errors=True)
        if not copy.exists():  # or else another process was first
            raise UnavailableError(f"The image's {folder} could not be prepared: {error.strerror}.") from None
    return copy


def _link_tree(source: Path, destination: Path, leaving_out: Collection[str]) -> None:
    waiting = [(source / name, destination / name) for name in os.listdir(source) if name not in leaving_out]
    while waiting:
        entry, copy = waiting.pop()
        if entry.is_symlink():
            copy.symlink_to(os.readlink(entry))
        elif entry.is_dir():
            copy.mkdir()
            copy.chmod(entry.stat().st_mode & 0o777 | 0o700)
            waiting += [(entry / name, copy / name) for name in os.listdir(entry)]
        elif entry.is_file():
            os.link(entry, copy)
