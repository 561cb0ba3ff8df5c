"""Copy bytes between descriptors without blocking. A descriptor cannot leave gVisor, so its bytes do."""

from __future__ import annotations

import os
import select

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    from collections.abc import Callable

_PIECE = 1 << 16


class Waiters:
    """What to call when a descriptor is ready, once."""

    def __init__(self, poller: select.poll) -> None:
        self._poller = poller
        self._calls: dict[int, Callable[[], None]] = {}
        self.removed: set[int] = set()  # since the last poll, whose word on them no longer holds

    def add(self, fd: int, events: int, call: Callable[[], None]) -> None:
        self._calls[fd] = call
        self._poller.register(fd, events)

    def remove(self, fd: int) -> Callable[[], None] | None:
        if fd in self._calls:
            self._poller.unregister(fd)
            self.removed.add(fd)
        return self._calls.pop(fd, None)


class Flow:
    """One direction. It has descriptors of its own, so that the other direction can wait on the same files."""

    def __init__(self, waiters: Waiters, source: int, sink: int, on_end: Callable[[Flow], None]) -> None:
        self._waiters = waiters
        self._on_end = on_end
        self._source = os.dup(source)
        try:
            self.sink = os.dup(sink)
        except OSError:
            os.close(self._source)
            raise
        self._unsent = b""
        self._left: int | None = None  # how much more to copy, once it is finishing
        self.ended = False
        for fd in (source, sink):
            os.set_blocking(fd, False)
        waiters.add(self._source, select.POLLIN, self._advance)

    def finish(self, most: int) -> None:
        """Copy only what is there already."""
        self._left = most
        if not self.ended and self._waiters.remove(self._source):
            self._advance()

    def end(self) -> None:
        if not self.ended:
            self.ended = True
            self._on_end(self)
            for fd in (self._source, self.sink):
                self._waiters.remove(fd)
                os.close(fd)

    def _advance(self) -> None:
        while self._unsent or self._read():
            try:
                self._unsent = self._unsent[os.write(self.sink, self._unsent) :]
            except BlockingIOError:
                pass
            except OSError:
                return self.end()
            if self._unsent:
                return self._waiters.add(self.sink, select.POLLOUT, self._advance)
            if self._left is None:  # the others get their turn
                return self._waiters.add(self._source, select.POLLIN, self._advance)
        return None

    def _read(self) -> bool:
        try:
            self._unsent = os.read(self._source, _PIECE) if self._left is None or self._left > 0 else b""
        except BlockingIOError:
            if self._left is None:
                self._waiters.add(self._source, select.POLLIN, self._advance)
                return False
        except OSError:
            pass
        if not self._unsent:
            self.end()
        elif self._left is not None:
            self._left -= len(self._unsent)
        return not self.ended
