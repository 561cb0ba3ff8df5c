"""Keep the directory in step with the database: bring it up to date before a run, and collect it after."""

import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Protocol

from workstead._errors import file_error
from workstead._fs.ledger import Ledger, conflict_notices, name_some
from workstead._fs.mirror.checkout import Checkout
from workstead._fs.mirror.index import Index
from workstead._fs.mirror.scan import Reading, compare
from workstead._fs.paths import DURABLE_TREES, SCRATCH, is_within
from workstead._host.directory import entered, remove
from workstead._host.locks import FileLock
from workstead._store import Delta, Node, StepRecord, replay


class Tenant(Protocol):
    """Something that has the directory mounted."""

    def has_processes(self) -> bool: ...


class Collected(NamedTuple):
    deltas: list[Delta]
    notices: list[str]
    shared_with: list[str]  # the other runs that could have made these changes


Describe = Callable[[Collected], StepRecord]


class Mirror:
    """The directory belongs to one process at a time, for as long as it has a tenant there.

    The database is the truth. Only what happens under a tenant's eye is collected: whatever differs when the
    first tenant arrives (a crash's leftovers, a cleaner's deletions) is put back as the database has it.
    """

    def __init__(self, ledger: Ledger, home: Path) -> None:
        self.home = home  # holds other workspaces, so no tenant may see it
        self._ledger = ledger
        self.root = ledger.folder / "directory"
        self.scratch = ledger.scratch.directory
        self._index_file = ledger.folder / "directory.index"
        self._ownership = FileLock(ledger.folder / "directory.lock")
        self._lock = threading.RLock()
        self._index = Index()
        self._tenants: list[Tenant] = []
        self._runs: dict[str, set[str]] = {}  # each run in progress, and those it has overlapped
        self._mounted: list[tuple[int, int]] = []
        self._unattended = False  # a process outlived its run, and may have written since
        self._doubtful = False  # a collection failed, so the directory holds changes that were never accepted

    @property
    def busy(self) -> bool:
        """Whether any process could be writing to the directory now."""
        return bool(self._runs) or any(tenant.has_processes() for tenant in self._tenants)

    def admit(self, tenant: Tenant) -> bool:
        """Prepare the directory for a tenant to mount. False if another process has it."""
        with self._lock:
            if not self._tenants:
                if not self._ownership.acquire(wait=False):
                    return False
                try:
                    self._take_over()
                except BaseException:
                    self._ownership.release()
                    raise
            self._tenants = [*self._tenants, tenant]
            return True

    def dismiss(self, tenant: Tenant) -> None:
        """Call this once all of a tenant's processes have ended."""
        with self._lock:
            if tenant not in self._tenants:
                return
            try:
                if not self._runs and self.intact():
                    self.save_background()
            finally:
                self._tenants = [other for other in self._tenants if other is not tenant]
                if not self._tenants:
                    self._hand_back()

    def intact(self) -> bool:
        """False once the directories that tenants mounted have been deleted under them."""
        try:
            return self._identities() == self._mounted
        except FileNotFoundError:
            return False

    def begin(self, run_id: str) -> None:
        """Bring the directory up to date for a run, whose tenant has been admitted."""
        with self._lock:
            if not self._runs:
                if self._doubtful:
                    self._discard_differences()
                self.save_background()
            for overlapped in self._runs.values():
                overlapped.add(run_id)
            # From here on `busy` holds, so no isolate under `auto` commits behind the catch-up.
            self._runs[run_id] = set(self._runs)
            try:
                self._catch_up()
            except BaseException:
                del self._runs[run_id]
                raise

    def end(self, run_id: str, describe: Describe) -> Collected:
        """Commit what has changed as the run's step."""
        with self._lock:
            try:
                return self._collect(describe, sorted(self._runs[run_id]))
            finally:
                del self._runs[run_id]

    def save_background(self) -> None:
        """Make a step of what processes that outlived their runs have written."""
        with self._lock:
            if self._unattended and not self._runs:
                step = StepRecord(StepRecord.new_id(), "background", b"")
                self._collect(lambda found: step._replace(detail={"notices": found.notices}), [], even_if_empty=False)

    def _collect(self, describe: Describe, shared_with: list[str], *, even_if_empty: bool = True) -> Collected:
        index, store = self._index, self._ledger.store
        self._unattended = any(tenant.has_processes() for tenant in self._tenants)
        self._doubtful = True
        try:
            self._unlock_trees()
            stage = store.stage()
            differences = compare(self.root, index)
            reading = Reading(self.root, index, stage, differences)
        except OSError as error:
            raise _without_host_path(error) from None
        deltas = reading.deltas
        if all(delta.is_directory_time for delta in deltas):
            deltas = []
        collected = Collected(deltas, _unstorable_notices(differences.unstorable), shared_with)
        overridden = replay(stage, deltas)

        def describe_with(conflicts: list[bytes]) -> StepRecord:
            collected.notices.extend(conflict_notices(sorted({*overridden, *conflicts})))
            return describe(collected)

        if deltas or even_if_empty:
            revision = self._ledger.commit(stage, describe_with)
            if index.revision == revision - 1 and not index.behind:
                index.revision = revision
            else:  # other steps came between, and the merge may have changed what these paths hold
                index.behind.update(delta.path for delta in deltas)
        reading.apply_to_index()
        self._doubtful = False
        return collected

    def _catch_up(self) -> None:
        index, store = self._index, self._ledger.store
        with store.exclusive(durable=False):  # waits for a commit that began before `busy` was set
            tree = store.tree()
        targets: dict[bytes, Node | None]
        if index.revision is None:
            targets = dict.fromkeys(path for path, _ in index.items())
            targets.update(tree.descendants(b"", tree.root))
            targets = {path: node for path, node in targets.items() if not (got := index.get(path)) or got.node != node}
        else:
            targets = {delta.path: delta.after for delta in store.deltas(index.revision, tree.revision)}
        targets.update((path, tree.find(path)) for path in index.behind - targets.keys())
        for path in list(targets):
            while (path := path.rpartition(b"/")[0]) and path not in targets:
                targets[path] = tree.find(path)
                if index.get(path):
                    break
        targets = {path: node for path, node in targets.items() if any(is_within(path, top) for top in DURABLE_TREES)}
        index.revision = tree.revision
        try:
            Checkout(self.root, index, store.chunks(), targets).run()
        except OSError as error:
            raise _without_host_path(error) from None

    def _take_over(self) -> None:
        try:
            self.root.mkdir(0o700, exist_ok=True)
            for tree in DURABLE_TREES:
                self._host_path(tree).mkdir(parents=True, exist_ok=True)
            self._ledger.scratch.prepare()
            self._mounted = self._identities()
            self._index, step_id = Index.load(self._index_file)
            if self._index.revision and self._ledger.store.steps.id_at(self._index.revision) != step_id:
                self._index.revision = None
            self._discard_differences()
        except OSError as error:
            raise _without_host_path(error) from None

    def _hand_back(self) -> None:
        index, self._index = self._index, Index()
        self._unattended = False
        try:
            if index.revision is not None and (step_id := self._ledger.store.steps.id_at(index.revision)):
                index.save(self._index_file, step_id)
        finally:
            self._ownership.release()

    def _discard_differences(self) -> None:
        index = self._index
        self._unlock_trees()
        changed, gone, unstorable = compare(self.root, index)
        for path in gone:
            index.behind.update(index.forget(path))
        removed: set[bytes] = set()
        for path in [*(path for path, _ in changed), *unstorable]:
            folder, _, name = path.rpartition(b"/")
            record = index.get(path)
            if path in DURABLE_TREES or (record and record.node.is_dir):
                index.behind.add(path)
                continue
            if folder not in removed:
                with entered(self.root, folder, writing=True) as fd:
                    remove(fd, name)
                index.behind.update(index.forget(path))
            removed.add(path)
        self._doubtful = False

    def _unlock_trees(self) -> None:
        # No command could start in a working directory that an earlier one had locked.
        for top in map(self._host_path, DURABLE_TREES):
            if (mode := top.stat().st_mode) & 0o700 != 0o700:
                top.chmod(mode | 0o700)

    def _identities(self) -> list[tuple[int, int]]:
        found = [os.stat(self._host_path(tree)) for tree in (*DURABLE_TREES, SCRATCH)]
        return [(status.st_dev, status.st_ino) for status in found]

    def _host_path(self, tree: bytes) -> Path:
        return self.scratch if tree == SCRATCH else self.root / os.fsdecode(tree[1:])


def _unstorable_notices(paths: list[bytes]) -> list[str]:
    if not paths:
        return []
    shown = name_some([path[:200] for path in sorted(paths)])
    return [f"Not saved: {shown}. A workspace holds no FIFO, socket, or path over 4,095 bytes; /tmp does."]


def _without_host_path(error: OSError) -> OSError:
    return file_error(error.errno, detail="the container's directory") if error.errno and error.filename else error
