"""A folder or a single file on the host, as entries."""

import os
import stat
from collections.abc import Generator, Iterator

from workstead._errors import file_error
from workstead._fs.guard import HomeGuard
from workstead._fs.transfer.entries import Entry, warn_of_special_files
from workstead._store import CHUNK_SIZE

# A name may have become a link or a FIFO since it was listed.
_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


def read_file(path: bytes, name: bytes, status: os.stat_result) -> Generator[Entry, None, None]:
    yield Entry(name, status.st_mode, status.st_mtime_ns, status.st_size, _pieces(os.path.realpath(path)))


def read_folder(root: bytes, guard: HomeGuard) -> Generator[Entry, None, None]:
    status = os.stat(root)
    yield Entry(b".", status.st_mode, status.st_mtime_ns)
    first_names: dict[tuple[int, int], bytes] = {}
    special: list[bytes] = []
    waiting, root = [b""], os.path.join(root, b"")
    while waiting:
        prefix = waiting.pop()
        for name in sorted(os.listdir(root + prefix)):
            name = prefix + name
            path = root + name
            status = os.lstat(path)
            mode, mtime_ns = status.st_mode, status.st_mtime_ns
            if guard.leaves_out(path, status):
                continue
            if stat.S_ISDIR(mode):
                waiting.append(name + b"/")
                yield Entry(name, mode, mtime_ns)
            elif not stat.S_ISREG(mode) and not stat.S_ISLNK(mode):
                special.append(name)
            elif (
                status.st_nlink > 1 and (first := first_names.setdefault((status.st_dev, status.st_ino), name)) != name
            ):
                yield Entry(name, mode, mtime_ns, same_as=first)
            else:
                data = _pieces(path) if stat.S_ISREG(mode) else [os.readlink(path)]
                yield Entry(name, mode, mtime_ns, status.st_size, data)
    warn_of_special_files(special)


def _pieces(path: bytes) -> Iterator[bytes]:
    fd = os.open(path, _READ)
    try:
        while piece := os.read(fd, CHUNK_SIZE):
            yield piece
    except OSError as error:
        raise file_error(error.errno or 0, path) from None
    finally:
        os.close(fd)
