"""Keep the directory in step with the database: bring it up to date before a run, and collect it after."""

import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from workstead._errors import Error
from workstead._fs.authority import Warden
from workstead._fs.changes import Change, changes_of
from workstead._fs.ledger import Errand, Ledger
from workstead._fs.mirror import bell
from workstead._fs.mirror.channels import Channel, Channels
from workstead._fs.mirror.directory import without_host_path
from workstead._fs.mirror.put_back import put_back
from workstead._fs.mirror.tenancy import Tenancy, Tenant, Visit
from workstead._fs.mirror.watchdog import Watchdog
from workstead._host.timers import Timer
from workstead._policy.refusals import RefusedError
from workstead._policy.review import added_bytes
from workstead._store import Delta, StepRecord, combined

CHECKPOINT_SECONDS = 60.0

_RULES_CHANGED = "The policy's paths were changed, which ended the container's processes."


class Collected(NamedTuple):
    changes: list[Change]
    notices: list[str]


class Mirror:
    """The directory belongs to one process at a time, for as long as it has a tenant there.

    The database is the truth. Only what happens under a tenant's eye is collected. A directory cannot tell writers
    apart, so when policy refuses a change, every process is ended and all that is unsaved is put back.
    """

    def __init__(self, ledger: Ledger, home: Path) -> None:
        self.ledger = ledger
        self.home = home  # holds other workspaces, so no tenant may see it
        self.tenancy = Tenancy(ledger.folder)
        self._channels = Channels(ledger, self.tenancy, lambda: self.closing)
        self.channel = "directory"
        self.directory: Channel = self._channels.plain
        self.on_ownership: Callable[[bool], None] = lambda owned: None
        self._lock = threading.RLock()
        self._watchdog = Watchdog(ledger, self._channels.plain, self.tenancy, self._halt)
        self._checkpoint: Timer | None = None
        self.may_be_asking = False  # the gate, with the lock held
        self.closing = False
        self._overflow: RefusedError | None = None  # why the watchdog has ended the processes
        self._untold: list[str] = []  # notices of background steps, for the next run's result
        self._close_bell: Callable[[], None] = lambda: None
        ledger.run_errand = self._run_errand

    def admit(self, tenant: Tenant, channel: str = "directory") -> bool:
        """Prepare the directory for a tenant to mount. False if another process has it."""
        tenancy = self.tenancy
        with self._lock, without_host_path():
            if tenancy.tenants and channel != self.channel:
                self._channels.require_idle(self.channel, channel)
                tenancy.end_processes()
                for idle in tenancy.tenants:
                    self.dismiss(idle)
            if tenancy.tenants:
                self._save_background()
                self.directory.catch_up(live=tenancy.busy)
            elif not tenancy.ownership.acquire(wait=False):
                return False
            else:
                try:
                    self.directory, self.channel = self._channels.named(channel), channel
                    self._watchdog.channel = self.directory
                    self.directory.open()
                    self._close_bell = bell.answer(self.ledger.folder, self._answer_bell).close
                    self.on_ownership(True)
                except BaseException:
                    self._hand_back()
                    raise
            tenancy.tenants = [*tenancy.tenants, tenant]
            return True

    def read_only_tops(self, most: int) -> list[bytes]:
        """For a tenant that has been admitted."""
        with self._lock:
            return [path for path, _ in zip(self.directory.read_only_tops(), range(most), strict=False)]

    def dismiss(self, tenant: Tenant) -> None:
        """Call this once all of a tenant's processes have ended."""
        tenancy = self.tenancy
        with self._lock:
            if tenant not in tenancy.tenants:
                return
            try:
                if self.directory.intact():
                    self._save_background()
            finally:
                tenancy.tenants = [other for other in tenancy.tenants if other is not tenant]
                self._settle()

    def begin(self, started: StepRecord, tenant: Tenant, warden: Warden | None) -> bool:
        """Bring the directory up to date for a run. False if a refusal has just ended its tenant.

        `started` is what its checkpoints are recorded as.
        """
        visits = self.tenancy.visits
        with self._lock, without_host_path():
            try:
                if not visits and self.directory.doubtful and not self.tenancy.unattended:
                    self.directory.discard_differences()
                self._save_background()
                if tenant.stopped:
                    return False
                visit = Visit(started, warden or Warden(self.ledger.authority, started.id, lambda: self.closing))
                visit.notices, self._untold = self._untold, []
                if warden is None:  # a run of another process, which hears only what its visit has to say
                    visit.warden.notices = visit.notices
                for other in visits.values():
                    other.shared_with.add(started.id)
                    visit.shared_with.add(other.started.id)
                # From here on it is `busy`, so no isolate under `auto` commits behind the catch-up.
                visits[started.id] = visit
                self.tenancy.publish()
                self.directory.catch_up(live=self.tenancy.has_processes or len(visits) > 1)
                self._watchdog.scratch.begin(visit)
                return True
            except BaseException:
                visits.pop(started.id, None)
                raise
            finally:
                self._settle()

    def end(self, ended: StepRecord) -> Collected:
        """Commit what has changed as the run's step."""
        with self._lock:
            visit = self.tenancy.visits[ended.id]
            try:
                if visit.refusal:
                    raise visit.refusal
                if visit.shared_with:
                    visit.notices.append(
                        f"This step is shared: it ran beside {', '.join(sorted(visit.shared_with)[:5])} in one "
                        "directory, so a change made by either may be listed under the other."
                    )
                self._overflow = self._overflow or self._watchdog.check_scratch(visit.began_ns)
                step = ended.noting(visit.notices, shared_with=sorted(visit.shared_with))
                deltas, notices = self._collect(step, visit, even_if_empty=True)
                net = combined([*visit.saved, deltas]) if visit.saved else deltas
                return Collected(changes_of(net), [*visit.notices, *notices])
            except RefusedError as refusal:
                if refusal is visit.refusal:
                    raise
                raise self._put_back(refusal, visit) from None
            except OSError:
                if len(self.tenancy.visits) == 1 and not self.tenancy.unattended:
                    with suppress(OSError):  # what was refused may be what fills the disk
                        self.directory.discard_differences()
                raise
            finally:
                del self.tenancy.visits[ended.id]
                self._settle()

    def _run_errand(self, errand: Errand) -> None:
        tenancy = self.tenancy
        # The directory's lock comes before the database's, so inside a step this has been done already.
        if not tenancy.may_be_unsaved or self.ledger.store.database.in_transaction:
            return
        if not tenancy.ownership.held:
            bell.ring(self.ledger.folder, errand)
        elif errand is Errand.CHECKPOINT:
            self._take_checkpoint()
        elif errand is Errand.END_PROCESSES:
            for visit in list(tenancy.visits.values()):
                visit.notices.append(_RULES_CHANGED)
            self._untold += [_RULES_CHANGED] * (tenancy.has_processes and not tenancy.visits)
            tenancy.end_processes()
        elif errand is Errand.CATCH_UP:
            self._attend(self._catch_up)
        elif not tenancy.visits:
            self._attend(self._save_background)

    def _attend(self, work: Callable[[], None]) -> None:
        while not self._lock.acquire(timeout=0.02):
            if self.may_be_asking:  # which can take as long as a person does; that collection catches up afterwards
                return
        try:
            with suppress(OSError, Error):  # on a full disk files must still be read and removed
                if self.tenancy.tenants:
                    work()
        finally:
            self._lock.release()

    def _catch_up(self) -> None:
        self.directory.catch_up(live=self.tenancy.busy)

    def _answer_bell(self, errand: Errand) -> None:
        if self.tenancy.ownership.held:
            self._run_errand(errand)
            self.tenancy.publish()

    def _settle(self) -> None:
        """Hold what the present tenants and runs need, and let go of the rest."""
        self.tenancy.publish()
        plain = self._channels.plain
        plain.read_ahead.root = plain.root if self.tenancy.visits and self.directory is plain else None
        if self.tenancy.visits or (self.tenancy.unattended and self.tenancy.tenants):
            self._checkpoint = self._checkpoint or Timer(CHECKPOINT_SECONDS, self._take_checkpoint)
            with suppress(OSError):
                self._watchdog.wake()
            return
        self._watchdog.rest()
        if self._checkpoint:
            self._checkpoint.cancel()
        self._checkpoint = None
        if not self.tenancy.tenants and self.tenancy.ownership.held:
            self._hand_back()

    def _take_checkpoint(self) -> None:
        with self._lock:
            if self._checkpoint:
                self._checkpoint.cancel()
            self._checkpoint = None
            try:
                if visit := next((visit for visit in self.tenancy.visits.values() if not visit.refusal), None):
                    tree = self.ledger.store.tree()
                    deltas, notices = self._collect(visit.started, visit, even_if_empty=False)
                    visit.saved.append(deltas)
                    visit.notices += notices
                    visit.added += added_bytes(deltas, tree)
                elif self.tenancy.tenants:
                    self._save_background()
            except RefusedError:  # the run may yet remove what is in the way
                pass
            except (OSError, Error) as error:  # the next one tries again, and the run's end reports it
                import logging

                logging.getLogger("workstead").warning("A checkpoint of the container failed: %s", error)
            finally:
                self._settle()

    def _save_background(self) -> None:
        """Make a step of what processes that outlived their runs have written."""
        if self.tenancy.unattended and not self.tenancy.visits:
            was_collecting, self.tenancy.collecting = self.tenancy.collecting, True
            try:
                refused = self._channels.background.notices
                _, notices = self._collect(self.ledger.new_step("background"), None, even_if_empty=False)
                self._untold = [*self._untold, *refused, *notices][-10:]
            except RefusedError as refusal:
                self._put_back(refusal, None)
            finally:
                self.tenancy.collecting = was_collecting

    def _collect(self, step: StepRecord, visit: Visit | None, *, even_if_empty: bool) -> tuple[list[Delta], list[str]]:
        warden = visit.warden if visit else self._channels.end_background()
        if self._overflow:
            raise warden.deny("write", self._overflow)
        if visit and visit.scratch_bytes is not None:
            self._watchdog.scratch.measure()
            warden.added = visit.added + self._watchdog.scratch.added_by(visit)
            warden.review([], self.ledger.store.tree())  # there may be no durable change, and so no other review
        self.tenancy.unattended = self.tenancy.has_processes
        mapped = {ino for tenant in self.tenancy.tenants for ino in tenant.mapped_inodes()}
        watched = self.tenancy.tenants if self.directory is self._channels.plain else []  # never stat our own mount
        held = {ino for tenant in watched for ino in tenant.held_inodes()}
        self.may_be_asking = is_gated = self.ledger.authority.gate.present
        try:
            return self.directory.collect(step, warden, mapped, even_if_empty=even_if_empty, held=held)
        finally:
            self.may_be_asking = False
            if is_gated and self.tenancy.unattended:
                self._attend(self._catch_up)

    def _halt(self, overflow: RefusedError) -> None:
        """The processes go first: the lock may be held for as long as a gate takes."""
        self._overflow = overflow
        self.tenancy.end_processes()
        with self._lock, suppress(OSError, Error):
            self._watchdog.rest()
            self._save_background()
            self._settle()

    def _put_back(self, refusal: RefusedError, own: Visit | None) -> RefusedError:
        told = put_back(refusal, own, self.tenancy, self.directory, self._watchdog, self.ledger)
        self.tenancy.unattended, self._overflow = False, None
        self._untold = [*self._untold, f"{told.strerror}."][-10:] if own is None else self._untold
        return told

    def _hand_back(self) -> None:
        self.tenancy.unattended, self._overflow = False, None
        try:
            close_bell, self._close_bell = self._close_bell, lambda: None
            close_bell()
            self.on_ownership(False)
            self.directory.close()
        finally:
            self.tenancy.ownership.release()
