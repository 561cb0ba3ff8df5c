"""Export what one view sees, which in the durable trees is one revision however long it takes."""

import errno
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from workstead._errors import InvalidArgumentError, file_error
from workstead._fs.guard import HomeGuard
from workstead._fs.paths import AnyPath
from workstead._fs.transfer.entries import Entry, Progress, archive_kind, reported, warn_of_special_files
from workstead._fs.transfer.folder_writer import temporary_name, write_folder
from workstead._fs.view import View
from workstead._fs.volume import Spot
from workstead._host.directory import sync

# An agent chose these modes, and the files will belong to whoever exports or unpacks them.
_SAFE_BITS = 0o177777 & ~(stat.S_ISUID | stat.S_ISGID)
_OTHER_ARCHIVES = (b".7z", b".bz2", b".gz", b".rar", b".tbz2", b".txz", b".xz", b".zst")


def export_to(view: View, destination: str | os.PathLike[str], path: AnyPath, progress: Progress | None) -> None:
    own_name = os.path.basename((top := view.locate(path)).given)
    write_entries(entries_of(view, top, own_name), destination, own_name, HomeGuard(view.scratch.folder), progress)


def entries_of(view: View, top: Spot, own_name: bytes) -> Iterator[Entry]:
    """A file alone, or a directory as `.` and then all that it holds."""
    yield _entry(view, top, b"." if top.node.is_dir else own_name)
    if top.node.is_dir:
        yield from _tree(view, top)


def write_entries(
    source: Iterator[Entry],
    destination: str | os.PathLike[str],
    own_name: bytes,
    guard: HomeGuard,
    progress: Progress | None,
) -> None:
    """`source` is as `entries_of` gives it."""
    host_path = os.fsencode(destination)
    is_folder = os.path.isdir(host_path) or host_path.endswith(b"/")
    if not host_path:
        raise file_error(errno.ENOENT, host_path)
    guard.require_outside(host_path)
    if is_folder and os.path.islink(host_path):
        raise InvalidArgumentError(
            f"{destination} is a link, and export follows none. Give the folder's real path, or end it with a slash."
        )
    is_tree = stat.S_ISDIR((top := next(source)).mode)
    kind = None if is_folder else archive_kind(host_path)
    if is_tree and not (is_folder or kind) and host_path.lower().endswith(_OTHER_ARCHIVES):
        raise InvalidArgumentError(
            f"{destination} names a kind of archive that export does not write. End it in .tar, .tar.gz, .tar.bz2, "
            ".tar.xz or .zip, or for a folder, in a slash."
        )
    if not is_tree and kind == archive_kind(own_name):
        kind = None  # an archive made in the workspace is copied, not wrapped in another
    folder, name = (host_path, own_name) if is_folder or (is_tree and not kind) else os.path.split(host_path)
    entries = reported(source if is_tree else [top._replace(name=own_name if kind else name)], progress)
    is_new = not os.path.lexists(folder or b".")
    os.makedirs(os.fsdecode(folder or b"."), exist_ok=True)
    root = Path(os.fsdecode(folder)).resolve()
    if kind:
        _write_archive(root / os.fsdecode(name), kind, entries)
        return
    write_folder(root, entries, guard)
    if is_tree and is_new:
        root.chmod(stat.S_IMODE(top.mode) & _SAFE_BITS | 0o700)
        os.utime(root, ns=(top.mtime_ns, top.mtime_ns))


def _tree(view: View, top: Spot) -> Iterator[Entry]:
    first_names: dict[int, bytes] = {}
    special = []
    for spot in view.descendants(top):
        name, node = spot.path[len(top.path) + 1 :], spot.node
        if not (node.is_dir or node.is_file or node.is_link):
            special.append(name)
        elif node.links > 1 and (first := first_names.setdefault(node.ino, name)) != name:
            yield _entry(view, spot, name)._replace(same_as=first)
        else:
            yield _entry(view, spot, name)
    warn_of_special_files(special)


def _entry(view: View, spot: Spot, name: bytes) -> Entry:
    node = spot.node
    data = () if node.is_dir else [view.readlink(spot)] if node.is_link else view.read(spot)
    return Entry(name, node.mode & _SAFE_BITS, node.mtime_ns, node.size, data)


def _write_archive(path: Path, kind: str, entries: Iterable[Entry]) -> None:
    from workstead._fs.transfer.tar_format import write_tar
    from workstead._fs.transfer.zip_format import write_zip

    draft = path.with_name(temporary_name().decode())
    try:
        with draft.open("xb") as file:
            if kind == "zip":
                write_zip(file, entries)
            else:
                write_tar(file, kind, entries)
        sync(draft)
        draft.replace(path)
    except BaseException as error:
        with suppress(OSError):
            draft.unlink()
        if isinstance(error, OSError) and error.errno and error.filename in (None, str(draft)):
            raise file_error(error.errno, str(path)) from None
        raise
