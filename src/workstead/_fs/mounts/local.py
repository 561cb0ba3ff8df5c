"""A folder on this machine. fsspec follows links, which would show the agent whatever they point at on the host."""

import errno
import os
import stat
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from workstead._errors import UnavailableError
from workstead._fs.guard import HomeGuard
from workstead._fs.mounts.listing import ChangedError, Listed, listed_file, listed_folder, listed_link
from workstead._fs.paths import to_bytes, to_text
from workstead._store import CHUNK_SIZE

_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


class LocalSource:
    is_thread_safe = True

    def __init__(self, path: str, guard: HomeGuard, called: str | None = None) -> None:
        """`called` is what errors say in place of the path, where they may reach an agent."""
        self._root = os.path.join(os.fsencode(path), b"")
        self._guard = guard
        self._called = called or path

    def listing(self) -> list[Listed]:
        """Everything beneath it, parents before their children."""
        found, waiting = [], [b""]
        with self._reaching():
            while waiting:
                prefix = waiting.pop()
                for name in (prefix + last for last in os.listdir(self._root + prefix)):
                    if entry := self._listed(name):
                        found.append(entry)
                        if stat.S_ISDIR(entry.mode):
                            waiting.append(name + b"/")
        return sorted(found)

    def read_as_listed(self, entry: Listed) -> Iterator[bytes]:
        with self._reaching(), ExitStack() as stack:
            fd = os.open(self._root, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, fd)
            try:
                for name in to_bytes(entry.name).split(b"/"):  # any of them may have become a link
                    if self._guard.covers(os.lstat(name, dir_fd=fd)):
                        raise ChangedError
                    stack.callback(os.close, fd := os.open(name, _READ, dir_fd=fd))
            except OSError as error:
                if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                    raise ChangedError from None
                raise
            while _stamp(os.fstat(fd)) == entry.stamp:
                if not (piece := os.read(fd, CHUNK_SIZE)):
                    return
                yield piece
            raise ChangedError

    def _listed(self, name: bytes) -> Listed | None:
        try:
            status = os.lstat(path := self._root + name)
        except FileNotFoundError:  # removed since its folder was read
            return None
        if self._guard.leaves_out(path, status):
            return None
        if stat.S_ISDIR(status.st_mode):
            return listed_folder(to_text(name), status.st_mtime_ns)
        if stat.S_ISLNK(status.st_mode):
            return listed_link(to_text(name), status.st_mtime_ns, to_text(os.readlink(path)))
        if stat.S_ISREG(status.st_mode):
            return listed_file(to_text(name), status.st_mtime_ns, status.st_size, status.st_mode, _stamp(status))
        warnings.warn(f"{os.fsdecode(path)} is a FIFO, a socket or a device, and was left out.", stacklevel=2)
        return None

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            if os.path.isfile(self._root[:-1]):
                raise UnavailableError(f"{self._called} is a file, not a folder. Name the folder it is in.")
            if os.path.samefile(self._root, self._guard.home):
                raise self._guard.refusal(self._called)
            self._guard.require_outside(self._root, self._called)
            yield
        except OSError as error:
            inner = os.fsencode(error.filename or b"").removeprefix(self._root)
            cause = f"{to_text(inner)}: {error.strerror}" if inner else error.strerror
            raise UnavailableError(f"{self._called} cannot be reached ({cause}). Check the folder.") from None


def _stamp(status: os.stat_result) -> str:
    return f"{stat.S_IFMT(status.st_mode)}:{status.st_mtime_ns}"
