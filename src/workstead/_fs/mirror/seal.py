"""An owner's word that the directory agreed with the saved index when it left, which spares the next one the walk.

It is broken before any process is let in, so a crash leaves none. That needs no sync: an index lasts one boot.
"""

import marshal
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from workstead._fs.mirror.index import Index, clock_after
from workstead._fs.paths import DURABLE_TREES

# Adding, removing or renaming an entry moves its folder's ctime, which no process can set.
FolderStamps = dict[bytes, tuple[int, int]]

_PREFIXES = tuple(top + b"/" for top in DURABLE_TREES)


def folders_of(index: Index) -> list[bytes]:
    """Parents before their children."""
    return sorted(folder for folder in index.folders() if folder in DURABLE_TREES or folder.startswith(_PREFIXES))


def stamp_folders(root: Path, index: Index) -> FolderStamps | None:
    """Stamps that any later change will move, or None if they cannot be had."""
    with suppress(OSError):
        stamps = _stamps(root, folders_of(index))
        newest = max((ctime for _, ctime in stamps.values()), default=0)
        if stamps and clock_after(root, newest) > newest:
            return stamps
    return None


def put_on(index_path: Path, stamps: FolderStamps) -> None:
    with suppress(OSError):
        beside(index_path).write_bytes(marshal.dumps((_identity(index_path), stamps)))


def take_off(index_path: Path) -> None:
    beside(index_path).unlink(missing_ok=True)


def unbroken(root: Path, index_path: Path) -> FolderStamps | None:
    """Its stamps, if the index is the one that was sealed and no folder has gained, lost or swapped an entry since."""
    with suppress(OSError, ValueError, EOFError, TypeError):
        identity, stamps = marshal.loads(beside(index_path).read_bytes())
        if identity == _identity(index_path) and stamps == (now := _stamps(root, stamps)):
            return now
    return None


def _stamps(root: Path, folders: Iterable[bytes]) -> FolderStamps:
    fd = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        statuses = ((folder, os.lstat(folder[1:], dir_fd=fd)) for folder in folders)
        return {folder: (status.st_ino, status.st_ctime_ns) for folder, status in statuses}
    finally:
        os.close(fd)


def _identity(index_path: Path) -> tuple[int, ...]:
    """Without its ctime, which moving it to another workspace's folder changes."""
    status = index_path.stat()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def beside(index_path: Path) -> Path:
    return index_path.with_suffix(".seal")
