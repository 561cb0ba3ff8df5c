"""An inotify instance, and a thread that keeps its queue from overflowing."""

import os
import select
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

MODIFY, ATTRIB, CLOSE_WRITE = 0x2, 0x4, 0x8
MOVED_FROM, MOVED_TO, CREATE, DELETE, MOVE_SELF = 0x40, 0x80, 0x100, 0x200, 0x800
OF_NAMES = CREATE | DELETE | MOVED_FROM | MOVED_TO
OVERFLOW, IGNORED = 0x4000, 0x8000
DONT_FOLLOW, IS_DIRECTORY, ONE_SHOT = 0x2000000, 0x40000000, 0x80000000
ONLY_NEW = 0x10000000  # fail, rather than alter a watch that the inode has

Event = tuple[int, int, bytes]  # the watch, the mask, and a name if it is about a watched directory's child

_HEADER = struct.Struct("iIII")
_READ_BYTES = 64 << 10
_MOST_HELD_BYTES = 8 << 20
PAUSE_MS = 20  # the kernel merges repeats that are still queued, so reading at once would only make more events


def limit(name: str) -> int:
    """One of the limits that all of a user's programs share, or 0 where there is no inotify."""
    try:
        return int(Path("/proc/sys/fs/inotify", name).read_bytes())
    except (OSError, ValueError):
        return 0


def parsed(data: bytes) -> Iterator[Event]:
    at = 0
    while at < len(data):
        number, mask, _, length = _HEADER.unpack_from(data, at)
        at += _HEADER.size + length
        yield number, mask, data[at - length : at].rstrip(b"\0")


@cache
def _libc() -> tuple[Any, Callable[[], int]]:
    import ctypes

    return ctypes.CDLL(None, use_errno=True), ctypes.get_errno


class Inotify:
    """`listener` is shown what the thread drains. It answers with the milliseconds until its next call, or None."""

    def __init__(self, listener: Callable[["Inotify", bytes], int | None] = lambda instance, events: None) -> None:
        self._listener = listener
        libc, self._errno = _libc()
        self._add_watch = libc.inotify_add_watch
        self._fd: int = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self._fd < 0:
            raise OSError(self._errno(), "No inotify instance")
        self._lock = threading.Lock()
        self._held: bytearray | None = bytearray()  # None once events have been dropped
        self._drainer: tuple[threading.Thread, int] | None = None

    def watch(self, path: bytes, mask: int) -> int:
        """The watch's number. An inode has one watch, whichever name it is given by."""
        number: int = self._add_watch(self._fd, path, mask)
        if number < 0:
            raise OSError(self._errno(), "No inotify watch")
        return number

    def take(self) -> set[Event] | None:
        """All that has happened since the last call, or None if some of it was lost."""
        with self._lock:
            self._drain()
            held, self._held = self._held, bytearray()
        if held is None:
            return None
        events = set(parsed(bytes(held)))
        return None if (-1, OVERFLOW, b"") in events else events

    def start_draining(self) -> None:
        if self._drainer is None:
            with suppress(OSError):  # without the thread the queue only overflows sooner
                stop = os.eventfd(0)
                thread = threading.Thread(target=self._keep_drained, args=(stop,), name="workstead-journal")
                thread.daemon = True
                try:
                    thread.start()
                    self._drainer = (thread, stop)
                except RuntimeError:
                    os.close(stop)

    def stop_draining(self) -> None:
        drainer, self._drainer = self._drainer, None
        if drainer is not None:
            thread, stop = drainer
            os.eventfd_write(stop, 1)
            thread.join()
            os.close(stop)

    def close(self) -> None:
        self.stop_draining()
        fd, self._fd = self._fd, -1
        if fd >= 0:
            os.close(fd)

    def close_inherited(self) -> None:
        """In a forked child, where reading would take the parent's events."""
        drainer, self._drainer = self._drainer, None
        if drainer is not None:
            os.close(drainer[1])
        self.close()

    def _keep_drained(self, stop: int) -> None:
        either, stopping = select.poll(), select.poll()
        for poller, fd in ((either, self._fd), (either, stop), (stopping, stop)):
            poller.register(fd, select.POLLIN)
        pause: int | None = None
        while (pause is not None or either.poll()) and not stopping.poll(1 if pause is None else pause):
            with self._lock:
                known = len(self._held or b"")
                self._drain()
                events = bytes(self._held[known:]) if self._held else b""
            if (pause := self._listener(self, events)) is None and stopping.poll(PAUSE_MS):
                return

    def _drain(self) -> None:
        with suppress(BlockingIOError):
            # Bounded, since processes may make events as fast as they are read.
            for _ in range(_MOST_HELD_BYTES // _READ_BYTES):
                data = os.read(self._fd, _READ_BYTES)
                if self._held is not None and len(self._held) < _MOST_HELD_BYTES:
                    self._held += data
                else:
                    self._held = None
                if len(data) < _READ_BYTES // 2:  # the queue was emptied
                    return
            self._held = None
