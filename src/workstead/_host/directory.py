"""Work in a directory that a sandbox controls.

Any name in it may become a link at any moment, so every step goes by descriptor and none follows a link.
Its owner may also have taken away their own permissions (`chmod 0`), which are then lent back for a moment.
"""

import errno
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_NEEDS_PERMISSION = os.geteuid() != 0

# What an operation raises when the sandbox removed or replaced its target in the meantime.
MOVED_AWAY = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENXIO)


@contextmanager
def entered(root: Path, path: bytes, *, writing: bool = False, lending: bool = True) -> Iterator[int]:
    """A descriptor of the directory at `path` beneath `root`, in which names can be listed and looked up.

    Without `lending` no mode is touched, and a locked directory is an error.
    """
    names = [name for name in path.split(b"/") if name]
    fd = os.open(root, _DIRECTORY)
    restore: int | None = None
    try:
        for depth, name in enumerate(names, 1):
            needed = 0o700 if writing and depth == len(names) else 0o500
            child, mode = _open_lending(fd, name, _DIRECTORY, needed if lending else 0)
            _leave(fd, restore)
            fd, restore = child, mode
        yield fd
    finally:
        _leave(fd, restore)


def open_file(directory: int, name: bytes, flags: int = os.O_RDONLY, *, ino: int | None = None) -> int:
    """Open a regular file, and nothing else: a FIFO would block for ever. With `ino`, only that one."""
    needed = 0o400 if flags & os.O_ACCMODE == os.O_RDONLY else 0o600
    fd, restore = _open_lending(directory, name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, needed)
    if restore is not None:
        os.fchmod(fd, restore)
    status = os.fstat(fd)
    if not stat.S_ISREG(status.st_mode) or ino not in (None, status.st_ino):
        os.close(fd)
        raise OSError(errno.ENXIO, "Not a regular file")
    return fd


def write_sparsely(fd: int, pieces: Iterable[bytes]) -> None:
    """Fill a new file, leaving a hole wherever a large piece is all zeros."""
    ends_in_hole = False
    with open(fd, "wb", closefd=False) as file:
        for piece in pieces:
            ends_in_hole = len(piece) >= 65536 and piece[0] == 0 and piece == bytes(len(piece))
            if ends_in_hole:
                file.seek(len(piece), os.SEEK_CUR)
            else:
                file.write(piece)
        if ends_in_hole:
            file.truncate()


def change_mode(directory: int, name: bytes, mode: int) -> None:
    """`chmod` that refuses to follow a link."""
    if not hasattr(os, "O_PATH"):
        os.chmod(name, mode, dir_fd=directory, follow_symlinks=False)
        return
    handle = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=directory)
    try:
        if stat.S_ISLNK(os.fstat(handle).st_mode):
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
        os.chmod(f"/proc/self/fd/{handle}", mode)
    finally:
        os.close(handle)


def remove(directory: int, name: bytes) -> None:
    """Remove whatever is at `name`, if anything, however deep or locked."""
    with suppress(FileNotFoundError):
        if not stat.S_ISDIR(os.lstat(name, dir_fd=directory).st_mode):
            os.unlink(name, dir_fd=directory)
            return
        top, _ = _open_lending(directory, name, _DIRECTORY, 0o700)
        try:
            _empty(top)
        finally:
            os.close(top)
        os.rmdir(name, dir_fd=directory)


def listing(root: Path, folder: bytes) -> list[tuple[bytes, os.stat_result]]:
    found = []
    with entered(root, folder) as fd:
        for name in os.listdir(fd):
            try:
                found.append((os.fsencode(name), os.lstat(name, dir_fd=fd)))
            except FileNotFoundError:
                continue
    return found


def walk(root: Path, top: bytes) -> Iterator[tuple[bytes, os.stat_result]]:
    """Everything beneath `top`, less what is moved away meanwhile."""
    waiting = [top]
    while waiting:
        folder = waiting.pop()
        try:
            entries = listing(root, folder)
        except OSError as error:
            if error.errno not in MOVED_AWAY:
                raise
            continue
        for name, status in entries:
            yield folder + b"/" + name, status
            if stat.S_ISDIR(status.st_mode):
                waiting.append(folder + b"/" + name)


class Measure(NamedTuple):
    bytes: int
    entries: int
    newest_ns: int  # the latest ctime of a file


def room_taken(status: os.stat_result) -> int:
    """A file's size, unless holes or reserved blocks make the room that it takes very different."""
    taken = status.st_blocks * 512
    return status.st_size if abs(taken - status.st_size) <= 65536 else taken


def measure(root: Path, top: bytes) -> Measure:
    size, entries, newest, linked = 0, 0, 0, set()
    for _, status in walk(root, top):
        entries += 1
        if not stat.S_ISDIR(status.st_mode) and status.st_ino not in linked:
            size, newest = size + room_taken(status), max(newest, status.st_ctime_ns)
            if status.st_nlink > 1:
                linked.add(status.st_ino)
    return Measure(size, entries, newest)


def is_in_memory(path: Path) -> bool:
    """Whether it is on tmpfs, where a write through a mapping may move none of a file's times."""
    device = path.stat().st_dev
    if os.major(device):
        return False
    numbers = b"0:%d" % os.minor(device)
    mounts = Path("/proc/self/mountinfo").read_bytes().split(b"\n")
    return any(line.split(b" ")[2] == numbers for line in mounts if b" - tmpfs " in line)


def remove_tree(path: Path) -> None:
    with suppress(FileNotFoundError), entered(path.parent.resolve(), b"") as parent:
        remove(parent, os.fsencode(path.name))


def sync(path: Path) -> None:
    """Make a file's content, or a directory's names, survive power loss."""
    fd = os.open(path, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


def make_private(folder: Path) -> None:
    """Make a folder and its missing parents, durably, for this user alone."""
    if not folder.is_dir():
        make_private(folder.parent)
        with suppress(FileExistsError):
            folder.mkdir(0o700)
        sync(folder.parent)


def write_atomically(path: Path, pieces: Iterable[bytes], *, beside: Path | None = None, durable: bool = True) -> None:
    """Replace a file of Workstead's own, whole or not at all. It is first written in the folder `beside`."""
    draft = (beside or path.parent) / f".{os.urandom(8).hex()}.partial"
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.writelines(pieces)
        if durable:
            sync(draft)
        draft.rename(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
    if durable:
        sync(path.parent)


def _empty(top: int) -> None:
    # Nested directories are moved up beside their parents, so that depth costs neither stack nor descriptors.
    waiting = [os.fsencode(name) for name in os.listdir(top)]
    while waiting:
        name = waiting.pop()
        if not stat.S_ISDIR(os.lstat(name, dir_fd=top).st_mode):
            os.unlink(name, dir_fd=top)
            continue
        with ExitStack() as stack:
            inner, _ = _open_lending(top, name, _DIRECTORY, 0o700)
            stack.callback(os.close, inner)
            for entry in list(stack.enter_context(os.scandir(inner))):
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(os.urandom(12).hex().encode())
                    change_mode(inner, os.fsencode(entry.name), 0o700)
                    os.rename(entry.name, waiting[-1], src_dir_fd=inner, dst_dir_fd=top)
                else:
                    os.unlink(entry.name, dir_fd=inner)
        os.rmdir(name, dir_fd=top)


def _open_lending(directory: int, name: bytes, flags: int, needed: int) -> tuple[int, int | None]:
    """Open `name` with the permission bits `needed`. Returns the mode to put back, if they had to be lent."""
    restore = None
    if _NEEDS_PERMISSION:
        mode = os.lstat(name, dir_fd=directory).st_mode
        if mode & needed != needed:
            restore = stat.S_IMODE(mode)
            change_mode(directory, name, restore | needed)
    return os.open(name, flags, dir_fd=directory), restore


def _leave(fd: int, restore: int | None) -> None:
    try:
        if restore is not None:
            os.fchmod(fd, restore)
    finally:
        os.close(fd)
