"""Stop a container's processes before they fill the host's disk.

A walk is slow, so this watches the disk's free space, which is cheap, and walks when enough of that has gone.
"""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from workstead._errors import Error
from workstead._fs.ledger import Ledger
from workstead._fs.mirror.channels import Channel
from workstead._fs.mirror.directory import Directory
from workstead._fs.mirror.scratch_limit import ScratchLimit
from workstead._fs.mirror.tenancy import Tenancy
from workstead._fs.paths import DURABLE_TREES, SCRATCH
from workstead._host.directory import measure
from workstead._host.timers import Timer
from workstead._policy.refusals import RefusedError, disk_nearly_full, over_quota, run_too_large, workspace_full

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
        self.scratch = ScratchLimit(ledger, directory)
        self.began_ns = 0
        self.channel: Channel = directory  # a FUSE mount holds each write to the quotas itself, and is never walked

    def wake(self) -> None:
        if self._timer is None:
            self.began_ns, self._free, resting = time.time_ns(), self._disk()[0], threading.Event()
            self._resting, self._timer = resting, Timer(_POLL_SECONDS, lambda: self._watch(resting))

    def rest(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._resting.set()
        self._timer = None

    def check_scratch(self, since_ns: int) -> RefusedError | None:
        """For the end of a run, which may have been too short to be watched."""
        self._poll()
        if self._unmeasured < max(1 << 20, self.scratch.last.bytes // 16):
            return None
        self.scratch.measure()
        self._unmeasured = 0
        is_over = self.scratch.room(since_ns) < 0
        return workspace_full(self._ledger.authority.rules.max_scratch, SCRATCH) if is_over else None

    def _watch(self, resting: threading.Event) -> None:
        walked_at, walk_seconds, room, first_free = time.monotonic(), 0.0, 0, self._free
        while not resting.wait(_POLL_SECONDS):
            with suppress(OSError, Error):  # the next poll tries again
                reserve = self._poll()
                if not self._tenancy.has_processes:
                    first_free = self._free  # saving a step takes room too, and is not theirs
                    continue
                if not isinstance(channel := self.channel, Directory) and (refusal := channel.over_quota):
                    return self._halt(refusal)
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
        trees = [measure(self._directory.root, top) for top in DURABLE_TREES if self.channel is self._directory]
        entries = self.scratch.measure().entries + sum(tree.entries for tree in trees)
        if entries > MOST_ENTRIES:
            return over_quota(f"a container works with up to {MOST_ENTRIES:,} files", endangers_host=True), 0
        durable = stored
        if trees:
            durable = sum(tree.bytes for tree in trees) + sum(each.nameless_bytes() for each in self._tenancy.tenants)
        added = (
            durable - stored + sum(visit.added for visit in visits) + self.scratch.added_by(next(iter(visits), None))
        )
        rooms = [
            (max(rules.max_total, stored) + _SLACK - durable, workspace_full(rules.max_total)),
            (self.scratch.room(self.began_ns), workspace_full(rules.max_scratch, SCRATCH)),
            (rules.max_run * max(1, len(visits)) + _SLACK - added, run_too_large(rules.max_run)),
        ]
        room, refusal = min(rooms, key=lambda pair: pair[0])
        return (refusal if room < 0 else None), room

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
