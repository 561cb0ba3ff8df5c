"""Who is using the directory: which process owns it, its tenants, and their runs."""

import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from workstead._fs.authority import Warden
from workstead._host.locks import FileLock
from workstead._policy.refusals import RefusedError
from workstead._store import Delta, StepRecord


class Tenant(Protocol):
    """Something that has the directory mounted."""

    stopped: bool

    def has_processes(self) -> bool: ...

    def stop(self) -> None:
        """Returns once all of its processes have ended."""

    def pause(self) -> None:
        """Hold its present processes still, until `resume`."""

    def resume(self) -> None: ...

    def nameless_bytes(self) -> int:
        """The room taken on the directory's disk by files that its processes have deleted, and still hold open."""

    def mapped_inodes(self) -> set[int]:
        """The files that its processes could write through memory, which need not move a file's times."""

    def held_inodes(self) -> set[int]:
        """The files that its processes have open or mapped, which they could have written without an event."""


class Visit:
    """A run in progress."""

    def __init__(self, started: StepRecord, warden: Warden) -> None:
        self.started = started
        self.warden = warden
        self.began_ns = time.time_ns()
        self.scratch_bytes: int | None = None  # what others had put in /tmp by then, if the run has a quota
        self.added = 0  # bytes, by its checkpoints
        self.refusal: RefusedError | None = None  # set if its changes were put back along with another's
        self.shared_with: set[str] = set()
        self.saved: list[list[Delta]] = []  # by its checkpoints
        self.notices: list[str] = []


class Tenancy:
    def __init__(self, folder: Path) -> None:
        self.ownership = FileLock(folder / "directory.lock")
        self.supply_directory: Callable[[], None] = lambda: None  # for a new owner: may move a written one into place
        self.make_room: Callable[[Tenant], None] = lambda tenant: None  # a server's limits, which may raise
        self.is_served = False  # a server has a handle for each kind of caller, and keeps any that has a tenant
        self.tenants: list[Tenant] = []  # replaced and never changed, since it is read without a lock
        self.visits: dict[str, Visit] = {}  # oldest first
        self.unattended = False  # a process outlived its run, and may have written since
        self.collecting = False  # `unattended` falls as a collection begins, before anything is saved
        self._busy_sign = FileLock(folder / "busy.lock")
        self._unsaved_sign = FileLock(folder / "unsaved.lock")
        self._sign_guard = threading.Lock()

    @property
    def has_processes(self) -> bool:
        return any(tenant.has_processes() for tenant in self.tenants)

    @property
    def busy(self) -> bool:
        """Whether any process could be writing to the directory now, whoever owns it."""
        if self.ownership.held:
            return bool(self.visits) or self.has_processes
        return self._busy_sign.is_taken()

    @property
    def may_be_unsaved(self) -> bool:
        """Like `busy`, but it lasts until what the last process wrote has been collected."""
        if self.ownership.held:
            return self.unattended or self.busy or self.collecting
        return self._unsaved_sign.is_taken()

    def end_processes(self) -> None:
        for tenant in self.tenants:
            tenant.stop()

    def publish(self) -> None:
        """Let other processes see `busy` and `may_be_unsaved`. Call this after anything that may have changed them."""
        with self._sign_guard:
            is_busy = bool(self.visits) or self.has_processes
            is_unsaved = is_busy or ((self.unattended or self.collecting) and bool(self.tenants))
            for sign, is_up in ((self._unsaved_sign, is_unsaved), (self._busy_sign, is_busy)):
                if not is_up:
                    sign.release()
                elif not sign.held:
                    sign.acquire()
