"""Keep the directory in step with the database: bring it up to date before a run, and collect it after."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from workstead._errors import Error, file_error
from workstead._fs.changes import Change, changes_of
from workstead._fs.ledger import Errand, Ledger, conflict_notices, name_some
from workstead._fs.mirror import bell
from workstead._fs.mirror.catch_up import catch_up, discard_differences
from workstead._fs.mirror.index import Index
from workstead._fs.mirror.scan import Reading, compare
from workstead._fs.mirror.tenancy import Tenancy, Tenant, Visit
from workstead._fs.paths import DURABLE_TREES
from workstead._host.timers import Timer
from workstead._store import Delta, StepRecord, combined, replay

CHECKPOINT_SECONDS = 60.0
DIRECTORY = "directory"
INDEX = "directory.index"


class Collected(NamedTuple):
    changes: list[Change]
    notices: list[str]


class Mirror:
    """The directory belongs to one process at a time, for as long as it has a tenant there.

    The database is the truth. Only what happens under a tenant's eye is collected: whatever differs when the
    first tenant arrives (a crash's leftovers, a cleaner's deletions) is put back as the database has it.
    """

    def __init__(self, ledger: Ledger, home: Path) -> None:
        self.ledger = ledger
        self.home = home  # holds other workspaces, so no tenant may see it
        self.root = ledger.folder / DIRECTORY
        self.tenancy = Tenancy(ledger.folder)
        self.on_ownership: Callable[[bool], None] = lambda owned: None
        self._lock = threading.RLock()
        self._index = Index()
        self._mounted: list[tuple[int, int]] = []
        self._checkpoint: Timer | None = None
        self._unattended = False  # a process outlived its run, and may have written since
        self._doubtful = False  # a collection failed, so the directory holds changes that were never accepted
        self._untold: list[str] = []  # notices of background steps, for the next run's result
        self._told_unstorable: set[bytes] = set()
        self._close_bell: Callable[[], None] = lambda: None
        ledger.run_errand = self._run_errand

    def admit(self, tenant: Tenant) -> bool:
        """Prepare the directory for a tenant to mount. False if another process has it."""
        tenancy = self.tenancy
        with self._lock:
            if not tenancy.tenants:
                if not tenancy.ownership.acquire(wait=False):
                    return False
                try:
                    self._take_over()
                except BaseException as error:
                    self._hand_back()
                    raise _without_host_path(error) from None
            tenancy.tenants = [*tenancy.tenants, tenant]
            return True

    def dismiss(self, tenant: Tenant) -> None:
        """Call this once all of a tenant's processes have ended."""
        tenancy = self.tenancy
        with self._lock:
            if tenant not in tenancy.tenants:
                return
            try:
                if self.intact():
                    self._save_background()
            finally:
                tenancy.tenants = [other for other in tenancy.tenants if other is not tenant]
                self._settle()

    def intact(self) -> bool:
        """False once the directories that tenants mounted have been deleted under them."""
        try:
            return self._identities() == self._mounted
        except FileNotFoundError:
            return False

    def begin(self, started: StepRecord) -> None:
        """Bring the directory up to date for a run whose tenant has been admitted. `started` is for its checkpoints."""
        visits = self.tenancy.visits
        with self._lock:
            try:
                if not visits and self._doubtful and not self._unattended:
                    self._discard_differences()
                self._save_background()
                visit = Visit(started)
                visit.notices, self._untold = self._untold, []
                for other in visits.values():
                    other.shared_with.add(started.id)
                    visit.shared_with.add(other.started.id)
                # From here on it is `busy`, so no isolate under `auto` commits behind the catch-up.
                visits[started.id] = visit
                self.tenancy.publish()
                self._catch_up(starting=1)
            except BaseException as error:
                visits.pop(started.id, None)
                raise _without_host_path(error) from None
            finally:
                self._settle()

    def end(self, ended: StepRecord) -> Collected:
        """Commit what has changed as the run's step."""
        with self._lock:
            visit = self.tenancy.visits[ended.id]
            try:
                if visit.shared_with:
                    visit.notices.append(
                        f"This step is shared: it ran beside {', '.join(sorted(visit.shared_with)[:5])} in one "
                        "directory, so a change made by either may be listed under the other."
                    )
                deltas, notices = self._collect(ended.noting(visit.notices, shared_with=sorted(visit.shared_with)))
                return Collected(changes_of(combined([*visit.saved, deltas])), [*visit.notices, *notices])
            except OSError:
                if len(self.tenancy.visits) == 1 and not self._unattended:
                    with suppress(OSError):  # what was refused may be what fills the disk
                        self._discard_differences()
                raise
            finally:
                del self.tenancy.visits[ended.id]
                self._settle()

    def _run_errand(self, errand: Errand) -> None:
        tenancy = self.tenancy
        # The directory's lock comes before the database's, so inside a step this has been done already.
        if not (self._unattended or tenancy.busy) or self.ledger.store.database.in_transaction:
            return
        if not tenancy.ownership.held:
            bell.ring(self.ledger.folder, errand)
        elif errand is Errand.CHECKPOINT:
            self._take_checkpoint()
        elif errand is Errand.CATCH_UP or not tenancy.visits:
            # On a full disk files must still be read and removed, and the next run meets the error.
            with self._lock, suppress(OSError, Error):
                if tenancy.tenants:
                    (self._catch_up if errand is Errand.CATCH_UP else self._save_background)()

    def _answer_bell(self, errand: Errand) -> None:
        if self.tenancy.ownership.held:
            self._run_errand(errand)

    def _settle(self) -> None:
        """Hold what the present tenants and runs need, and let go of the rest."""
        self.tenancy.publish()
        if self.tenancy.visits or (self._unattended and self.tenancy.tenants):
            self._checkpoint = self._checkpoint or Timer(CHECKPOINT_SECONDS, self._take_checkpoint)
            return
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
                if visit := next(iter(self.tenancy.visits.values()), None):
                    deltas, notices = self._collect(visit.started, even_if_empty=False)
                    visit.saved.append(deltas)
                    visit.notices += notices
                elif self.tenancy.tenants:
                    self._save_background()
            except (OSError, Error) as error:  # the next one tries again, and the run's end reports it
                import logging

                logging.getLogger("workstead").warning("A checkpoint of the container failed: %s", error)
            finally:
                self._settle()

    def _save_background(self) -> None:
        """Make a step of what processes that outlived their runs have written."""
        if self._unattended and not self.tenancy.visits:
            _, notices = self._collect(self.ledger.new_step("background"), even_if_empty=False)
            self._untold = [*self._untold, *notices][-10:]

    def _collect(self, step: StepRecord, *, even_if_empty: bool = True) -> tuple[list[Delta], list[str]]:
        index, stage = self._index, self.ledger.store.stage()
        self._unattended = self.tenancy.has_processes
        self._doubtful = True
        with self.ledger.abandoning(stage.chunks):
            try:
                self._unlock_trees()
                differences = compare(self.root, index)
                mapped = {ino for tenant in self.tenancy.tenants for ino in tenant.mapped_inodes()}
                reading = Reading(self.root, index, stage, differences, mapped)
            except OSError as error:
                raise _without_host_path(error) from None
            deltas = reading.deltas
            if all(delta.is_directory_time for delta in deltas):
                deltas = []
            notices = _unstorable_notices(set(differences.unstorable) - self._told_unstorable)
            self._told_unstorable = set(differences.unstorable)
            overridden = replay(stage, deltas)

            def describe(conflicts: list[bytes]) -> StepRecord:
                notices.extend(conflict_notices(sorted({*overridden, *conflicts})))
                return step.noting(notices)

            if deltas or even_if_empty:
                revision = self.ledger.commit(stage, describe)
                if index.revision == revision - 1 and not index.behind:
                    index.revision = revision
                else:  # other steps came between, and the merge may have changed what these paths hold
                    index.behind.update(delta.path for delta in deltas)
        reading.apply_to_index()
        self._doubtful = False
        return deltas, notices

    def _catch_up(self, starting: int = 0) -> None:
        """`starting` is how many of the runs in progress have no process yet."""
        store = self.ledger.store
        with store.exclusive(durable=False):  # waits for a commit that began before `busy` was set
            tree = store.tree()
        if tree.revision != self._index.revision or self._index.behind:
            with store.pin():
                catch_up(
                    self.root,
                    self._index,
                    store,
                    tree,
                    live=self.tenancy.has_processes or len(self.tenancy.visits) > starting,
                )

    def _take_over(self) -> None:
        self.root.mkdir(0o700, exist_ok=True)
        for top in self._tops():
            top.mkdir(parents=True, exist_ok=True)
        self.ledger.scratch.prepare()
        self._mounted = self._identities()
        index, step_id = Index.load(self.ledger.folder / INDEX)
        if index.revision and self.ledger.store.steps.id_at(index.revision) != step_id:
            index.revision = None
        self._index = index
        self._discard_differences()
        self._catch_up()
        self._close_bell = bell.answer(self.ledger.folder, self._answer_bell).close
        self.on_ownership(True)

    def _hand_back(self) -> None:
        index, self._index = self._index, Index()
        self._unattended = False
        try:
            close_bell, self._close_bell = self._close_bell, lambda: None
            close_bell()
            self.on_ownership(False)
            if index.revision is not None:
                index.save(self.ledger.folder / INDEX, self.ledger.store.steps.id_at(index.revision))
        finally:
            self.tenancy.ownership.release()

    def _discard_differences(self) -> None:
        self._unlock_trees()
        discard_differences(self.root, self._index)
        self._doubtful = False

    def _unlock_trees(self) -> None:
        # No command could start in a working directory that an earlier one had locked.
        for top in (*self._tops(), self.ledger.scratch.directory):
            if (mode := top.stat().st_mode) & 0o700 != 0o700:
                top.chmod(mode | 0o700)

    def _identities(self) -> list[tuple[int, int]]:
        mounted = (mounted.directory for mounted in self.ledger.mounts.values())
        found = map(os.stat, (*self._tops(), self.ledger.scratch.directory, *mounted))
        return [(status.st_dev, status.st_ino) for status in found]

    def _tops(self) -> list[Path]:
        return [self.root / os.fsdecode(tree[1:]) for tree in DURABLE_TREES]


def _unstorable_notices(paths: set[bytes]) -> list[str]:
    if not paths:
        return []
    shown = name_some([path[:200] for path in sorted(paths)])
    return [f"Not saved: {shown}. A workspace holds no FIFO, socket, or path over 4,095 bytes; /tmp does."]


def _without_host_path(error: BaseException) -> BaseException:
    if isinstance(error, OSError) and error.errno and error.filename:
        return file_error(error.errno, detail="the container's directory")
    return error
