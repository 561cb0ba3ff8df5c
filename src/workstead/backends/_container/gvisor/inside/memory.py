"""Kill the largest process as memory runs out. If the host did the killing, all of gVisor would go with it."""

from __future__ import annotations

import ctypes
import os
import time

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    from workstead.backends._container import census
else:
    import census

_SIGKILL = 9
_FASTEST_GROWTH = 4 << 30  # bytes a second
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.004, 1.0
_RELEASE_SECONDS = 1.0
_TOTAL, _FREE = 4, 5  # among the words of a `sysinfo`


class MemoryWatch:
    """It looks the more often, the less room is left."""

    def __init__(self, libc: ctypes.CDLL, ceiling: int) -> None:
        self._libc = libc
        self._ceiling = ceiling
        self._figures = (ctypes.c_ulong * 16)()
        self._next_look = 0.0
        self.tally = -1  # a socket to the host, which gets a byte for each kill

    def look(self) -> float:
        """Returns the seconds until it must be called again."""
        if time.monotonic() >= self._next_look:
            if (room := self._room()) < 0:
                self._kill_largest()
            self._next_look = time.monotonic() + min(max(room / _FASTEST_GROWTH, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        return max(self._next_look - time.monotonic(), 0.0)

    def _room(self) -> int:
        self._libc.sysinfo(self._figures)
        return self._ceiling - int(self._figures[_TOTAL] - self._figures[_FREE])

    def _kill_largest(self) -> None:
        pages, victim = max(((_resident_pages(pid), pid) for pid in census.processes()), default=(0, 0))
        if not pages:
            return
        try:
            os.kill(victim, _SIGKILL)
            os.write(self.tally, b"k")
        except OSError:
            return
        deadline = time.monotonic() + _RELEASE_SECONDS  # its memory comes back a little later
        while self._room() < 0 and time.monotonic() < deadline:
            time.sleep(_SHORTEST_PAUSE)


def _resident_pages(pid: int) -> int:
    try:
        with open(f"/proc/{pid}/statm", "rb", buffering=0) as file:
            return int(file.read(128).split()[1])
    except (OSError, IndexError):
        return 0
