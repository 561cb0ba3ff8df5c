"""Stop a container's processes before they fill the host's disk.

A walk is slow, so this watches the disk's free space, which is cheap, and walks when enough of that has gone.
"""

import os
import stat
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from workstead._errors import Error
from workstead._fs.ledger import Ledger
from workstead._fs.mirror.directory import Directory
from workstead._fs.mirror.tenancy import Tenancy
from workstead._fs.paths import DURABLE_TREES, SCRATCH
from workstead._host.directory import Measure, entered, measure, walk
from workstead._host.timers import Timer
from workstead._policy.refusals import RefusedError, disk_nearly_full, over_quota, run_too_large, workspace_full
from workstead._policy.rules import UNLIMITED

MOST_ENTRIES = 2_000_000  # an empty file takes room too
RESERVE = 256 << 20  # of the host's disk, or a twentieth of a small one

_POLL_SECONDS = 0.05
_WALK_ANYWAY_SECONDS = 30.0  # what others free can hide what the container takes
_SLACK = 16 << 20  # a program may hold a second copy of a file for a moment; the commit is exact
_MOST_UNMEASURED = 256 << 20


class Watchdog:
    def __init__(
        self, ledger: Ledger, directory: Directory, tenancy: Tenancy, halt: Callable[[RefusedError], None]
    ) -> None:
        self._ledger = ledger
        self._directory = directory
        self._tenancy = tenancy
        self._halt = halt
        self._timer: Timer | None = None
        self._resting = threading.Event()
        self._free = 0
        self._unmeasured = 0  # free space that has gone since the last walk, to anyone
        self._scratch: Measure | None = None  # as last measured
        self.began_ns = 0

    def wake(self) -> None:
        if self._timer is None:
            self.began_ns, self._free, resting = time.time_ns(), self._disk()[0], threading.Event()
            self._resting, self._timer = resting, Timer(_POLL_SECONDS, lambda: self._watch(resting))

    def rest(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._resting.set()
        self._timer = None

    def measure_scratch(self) -> Measure:
        with self._directory.walking:
            self._scratch = measure(self._ledger.scratch.folder, SCRATCH)
        return self._scratch

    def check_scratch(self) -> RefusedError | None:
        """For the end of a run, which may have been too short to be watched. No commit looks at `/tmp`."""
        self._poll()
        before, limit = self._scratch, self._ledger.authority.rules.max_scratch
        if self._unmeasured < max(1 << 20, before.bytes // 16 if before else 0):
            return None
        if (size := self.measure_scratch().bytes) <= limit:
            self._unmeasured = 0
        return workspace_full(limit, SCRATCH) if size > max(limit, before.bytes if before else 0) else None

    def clear_scratch(self, since_ns: int) -> None:
        """Remove the files in `/tmp` that were written since then, or what was refused would stay on the disk."""
        folder = self._ledger.scratch.folder
        with self._directory.walking:
            for path, status in walk(folder, SCRATCH):
                if not stat.S_ISDIR(status.st_mode) and status.st_ctime_ns >= since_ns - 10_000_000:  # a clock tick
                    with suppress(OSError), entered(folder, path.rpartition(b"/")[0], writing=True) as fd:
                        os.unlink(path.rpartition(b"/")[2], dir_fd=fd)
        self._scratch = None

    def _watch(self, resting: threading.Event) -> None:
        walked_at, walk_seconds, room, first_free = time.monotonic(), 0.0, 0, self._free
        while not resting.wait(_POLL_SECONDS):
            with suppress(OSError, Error):  # the next poll tries again
                reserve = self._poll()
                if not self._tenancy.has_processes:
                    first_free = self._free  # saving a step takes room too, and is not theirs
                    continue
                if self._free < reserve and first_free - self._free > _SLACK:
                    return self._halt(disk_nearly_full())
                first_free = max(first_free, self._free)
                rested = time.monotonic() - walked_at
                is_due = self._unmeasured > min(max(room, _SLACK), _MOST_UNMEASURED) or rested > _WALK_ANYWAY_SECONDS
                if (is_due or not self._free) and rested > walk_seconds and self._directory.walking.acquire(False):
                    try:
                        began, self._unmeasured = time.monotonic(), 0
                        refusal, room = self._assess()
                    finally:
                        self._directory.walking.release()
                    walked_at, walk_seconds = time.monotonic(), time.monotonic() - began
                    if refusal and not resting.is_set():
                        return self._halt(refusal)
        return None

    def _assess(self) -> tuple[RefusedError | None, int]:
        """Why the processes must stop, if they must, and how many more bytes they may take."""
        ledger, visits = self._ledger, list(self._tenancy.visits.values())
        ledger.authority.refresh()
        rules, steps = ledger.authority.rules, ledger.store.steps
        stored = steps.bytes_at(steps.head())
        trees = [measure(self._directory.root, top) for top in DURABLE_TREES]
        before, scratch = self._scratch, measure(ledger.scratch.folder, SCRATCH)
        self._scratch = scratch
        durable = sum(tree.bytes for tree in trees) + sum(tenant.nameless_bytes() for tenant in self._tenancy.tenants)
        rooms = [(max(rules.max_total, stored) + _SLACK - durable, workspace_full(rules.max_total))]
        if before and scratch.bytes > before.bytes:  # a run that empties it must be let be
            rooms.append((rules.max_scratch - scratch.bytes, workspace_full(rules.max_scratch, SCRATCH)))
        if visits and rules.max_run < UNLIMITED:
            added = durable - stored + scratch.bytes - visits[0].scratch_bytes + sum(v.added for v in visits)
            rooms.append((rules.max_run * len(visits) + _SLACK - added, run_too_large(rules.max_run)))
        if scratch.entries + sum(tree.entries for tree in trees) > MOST_ENTRIES:
            return over_quota(f"a container works with up to {MOST_ENTRIES:,} files", involves_scratch=True), 0
        room, refusal = min(rooms, key=lambda pair: pair[0])
        return (refusal if room < 0 else None), min(room, rules.max_scratch - scratch.bytes)

    def _poll(self) -> int:
        """Note how much free space has gone, and return how much must stay."""
        free, size = self._disk()
        self._unmeasured += max(0, self._free - free)
        self._free = free
        return min(RESERVE, size // 20)

    def _disk(self) -> tuple[int, int]:
        """Its free bytes and its size. Some file systems report zeros."""
        disk = os.statvfs(self._ledger.folder)
        free = disk.f_bavail if os.geteuid() else disk.f_bfree
        return free * disk.f_frsize, disk.f_blocks * disk.f_frsize
