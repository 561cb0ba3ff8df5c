"""Locks between processes that the kernel releases when their holder dies."""

import fcntl
import os
import weakref
from pathlib import Path

_held: "weakref.WeakSet[FileLock]" = weakref.WeakSet()


class FileLock:
    """A `flock` on a file of its own: closing any descriptor of a database would drop SQLite's locks."""

    def __init__(self, path: Path) -> None:
        self._path = os.fspath(path)
        self._fd: int | None = None

    @property
    def held(self) -> bool:
        return self._fd is not None

    def acquire(self, *, shared: bool = False, wait: bool = True) -> bool:
        """Take the lock. Without `wait`, return False at once if someone else has it."""
        while True:
            try:
                fd = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
            except OSError as error:  # a host path must not reach an agent
                raise OSError(error.errno, error.strerror) from None
            try:
                fcntl.flock(fd, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
                # The last holder may have removed the file, and a lock on a nameless file excludes nobody.
                if os.path.samestat(os.fstat(fd), os.stat(self._path)):
                    self._fd = fd
                    _held.add(self)
                    return True
            except FileNotFoundError:
                pass
            except BlockingIOError:
                os.close(fd)
                return False
            except BaseException:
                os.close(fd)
                raise
            os.close(fd)

    def release(self) -> None:
        fd, self._fd = self._fd, None
        if fd is not None:
            os.close(fd)

    __del__ = release

    def is_taken(self) -> bool:
        """Whether anyone holds it exclusively now."""
        if not os.access(self._path, os.F_OK):  # most never exist, and an exception costs several times this
            return False
        try:
            fd = os.open(self._path, os.O_RDONLY)
        except FileNotFoundError:
            return False
        try:
            fcntl.flock(fd, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        finally:
            os.close(fd)
        return False

    def fileno(self) -> int:
        """A process that inherits this descriptor holds the lock too."""
        assert self._fd is not None
        return self._fd

    def __enter__(self) -> "FileLock":
        return self

    def __exit__(self, *error: object) -> None:
        self.release()


def _drop_inherited() -> None:
    # A forked child's copy of the descriptor would keep the lock alive after its parent let go.
    for lock in list(_held):
        lock.release()


os.register_at_fork(after_in_child=_drop_inherited)
