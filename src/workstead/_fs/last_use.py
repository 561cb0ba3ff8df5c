"""When a workspace with background processes was last used, by whichever process."""

import fcntl
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

LEFT_RUNNING = "left-running"  # a folder that exists once a process has outlived its run. Its time is the clock
_PAUSE_SECONDS = 0.05
_last: tuple[Path | None, float] = (None, 0.0)
_looking = threading.Lock()  # or one look would take another for a run


def has_left_running(folder: Path) -> bool:
    """Most workspaces never have, and asking costs a fraction of an exception."""
    return os.access(f"{folder}/{LEFT_RUNNING}", os.F_OK)


def note_use(folder: Path) -> None:
    """Cheap enough for every file call, and every piece of a port's traffic."""
    global _last
    now = time.monotonic()
    if _last[0] is folder and now - _last[1] < _PAUSE_SECONDS:
        return
    _last = (folder, now)
    if has_left_running(folder):
        with suppress(OSError):
            os.utime(f"{folder}/{LEFT_RUNNING}")


@contextmanager
def in_use(folder: Path) -> Iterator[None]:
    """For the length of a run, however quiet. It is a lock, so that it ends with a process that dies."""
    fd = None
    if has_left_running(folder):
        with suppress(OSError):
            fd = os.open(f"{folder}/{LEFT_RUNNING}", os.O_RDONLY)
            fcntl.flock(fd, fcntl.LOCK_SH)
    try:
        yield
    finally:
        if fd is not None:
            with suppress(OSError):
                os.utime(fd)
            with suppress(OSError):
                fcntl.flock(fd, fcntl.LOCK_UN)  # a forked child may have a copy
            os.close(fd)


def seconds_unused(folder: Path) -> float:
    try:
        with _looking:
            fd = os.open(folder / LEFT_RUNNING, os.O_RDONLY)
            try:
                fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                fcntl.flock(fd, fcntl.LOCK_UN)
                return max(0.0, time.time() - os.fstat(fd).st_mtime)
            finally:
                os.close(fd)
    except BlockingIOError:
        return 0.0
    except OSError:
        return float("inf")
