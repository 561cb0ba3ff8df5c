"""Hold what the container writes in `/tmp` to the quotas. No commit looks there, and nothing there can be put back."""

import os
import stat
from contextlib import suppress

from workstead._fs.authority import Warden
from workstead._fs.ledger import Ledger
from workstead._fs.mirror.directory import Directory
from workstead._fs.mirror.tenancy import Visit
from workstead._fs.paths import SCRATCH
from workstead._host.directory import Measure, entered, measure, room_taken, walk
from workstead._policy.rules import UNLIMITED

_TICK_NS = 10_000_000  # file times lag the clock by up to this


class ScratchLimit:
    def __init__(self, ledger: Ledger, directory: Directory) -> None:
        self._ledger = ledger
        self._walking = directory.walking
        self.last = Measure(0, 0, 0)

    def measure(self) -> Measure:
        with self._walking:
            self.last = measure(self._ledger.scratch.folder, SCRATCH)
        return self.last

    def begin(self, visit: Visit) -> None:
        if self._ledger.authority.rules.max_run < UNLIMITED:
            visit.scratch_bytes = self.measure().bytes - self._ledger.scratch.written

    def added_by(self, visit: Visit | None) -> int:
        """As of the last measure, and less what this process has written there itself. 0 if the run has no quota."""
        if visit is None or visit.scratch_bytes is None:
            return 0
        return max(0, self.last.bytes - self._ledger.scratch.written - visit.scratch_bytes)

    def room(self, since_ns: int) -> int:
        """As of the last measure. A run that writes nothing there, or only empties it, is let be."""
        room = self._ledger.authority.rules.max_scratch - self.last.bytes
        return room if self.last.newest_ns >= since_ns - _TICK_NS else max(0, room)

    def clear(self, since_ns: int, visit: Visit | None, warden: Warden, *, in_any_case: bool) -> list[bytes]:
        """If `/tmp` is what passed a quota, remove the bulk of what was written there since then, largest first."""
        self.measure()
        excess = max(-self.room(since_ns), self.added_by(visit) - self._ledger.authority.rules.max_run)
        if excess <= 0 and not in_any_case:
            return []
        folder, removed = self._ledger.scratch.folder, []
        with self._walking:
            # One that was only renamed has a new ctime too, so it goes last.
            fresh = [
                (status.st_mtime_ns >= since_ns - _TICK_NS, max(1, room_taken(status)), path)
                for path, status in walk(folder, SCRATCH)
                if not stat.S_ISDIR(status.st_mode) and status.st_ctime_ns >= since_ns - _TICK_NS
            ]
            excess = max(excess, sum(size for written, size, _ in fresh if written) * 19 // 20)
            for _, size, path in sorted(fresh, reverse=True):
                if excess > 0:
                    with suppress(OSError), entered(folder, path.rpartition(b"/")[0], writing=True) as fd:
                        os.unlink(path.rpartition(b"/")[2], dir_fd=fd)
                        warden.note("delete", path)
                        removed.append(path)
                        excess -= size
        return removed
