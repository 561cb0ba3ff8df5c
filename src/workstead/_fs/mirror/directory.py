"""The container's copy of the files: bring it up to date, and make a step of what has changed in it."""

import os
import stat
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from workstead._errors import file_error
from workstead._fs.authority import Warden
from workstead._fs.ledger import Ledger, conflict_notices, name_some
from workstead._fs.mirror import journal, seal
from workstead._fs.mirror.catch_up import catch_up, discard_differences
from workstead._fs.mirror.compare import Differences, compare
from workstead._fs.mirror.index import Index
from workstead._fs.mirror.scan import Reading
from workstead._fs.mirror.skim import SkimmingJournal
from workstead._fs.paths import DURABLE_TREES
from workstead._host.directory import is_in_memory
from workstead._policy.refusals import RefusedError, file_too_large, gate_absent, workspace_full
from workstead._store import Delta, StepRecord, replay

DIRECTORY = "directory"
INDEX = "directory.index"


class Directory:
    """Use it between `open` and `close`, from one thread at a time."""

    def __init__(self, ledger: Ledger) -> None:
        self.root = ledger.folder / DIRECTORY
        self.doubtful = False  # a collection failed, so it holds changes that were never accepted
        self.walking = threading.RLock()  # a walk may lend itself permissions, which another must not see
        self._ledger = ledger
        self._saved_index = ledger.folder / INDEX
        self._index = Index()
        self._journal = SkimmingJournal()
        self.read_ahead = self._journal.read_ahead
        self._kept: list[Index] = []  # from `close`, for as long as the journal goes on watching
        ledger.store.on_close.append(self._journal.close_if_asleep)
        self._trusts_stamps = True
        self._mounted: list[tuple[int, int]] = []
        self._told_unstorable: set[bytes] = set()

    def open(self) -> None:
        """Whatever differs from the index now, such as a crash's leftovers, is put back as the database has it."""
        ledger = self._ledger
        make_tops(self.root)
        ledger.scratch.prepare()
        self._mounted = self._identities()
        self._trusts_stamps = not is_in_memory(self.root)
        self._journal.watches_any_size = not self._trusts_stamps  # or every file would be read after every run
        self._journal.wake()
        is_sealed = False
        if not (self._kept and (index := self._kept.pop()).is_saved_at(self._saved_index)):
            self._journal.lose_track()
            is_sealed = self._trusts_stamps and bool(seal.unbroken(self.root, self._saved_index))
            index = Index.load(self._saved_index, lazily=is_sealed)
        seal.take_off(self._saved_index)
        if index.revision and ledger.store.steps.id_at(index.revision) != index.step_id:
            index.revision = None
        self._index = index
        if is_sealed and index.is_saved_at(self._saved_index):
            self.catch_up(live=False)  # first, or the journal would take this for a process's work
            self._journal.skim(self.root, index)
        else:
            self.discard_differences()
            self.catch_up(live=False)

    def close(self) -> None:
        """No process may be left in it."""
        index = self._index
        try:
            self._journal.finish_skimming()
            stamps = self._stamps_to_seal()
            if index.revision is not None and not index.is_damaged:
                index.step_id = self._ledger.store.steps.id_at(index.revision)
                index.save(self._saved_index)
                self._kept[:] = [index]
                if stamps and index.is_saved_at(self._saved_index):
                    seal.put_on(self._saved_index, stamps)
        finally:
            self._index = Index()
            self._journal.sleep(on_close=self._kept.clear)

    def intact(self) -> bool:
        """False once the directories that tenants mounted have been deleted under them, or their records lost."""
        try:
            return self._identities() == self._mounted and not self._index.is_damaged
        except FileNotFoundError:
            return False

    def catch_up(self, *, live: bool) -> None:
        """Call it before each run. With `live`, processes may be writing to the same files meanwhile."""
        if self._journal.finish_skimming():
            self.discard_differences()  # a walk, if the folders could not be watched
        store, index = self._ledger.store, self._index
        with store.exclusive(durable=False):  # waits for a commit that began before the tenancy was `busy`
            tree = store.tree()
            self._ledger.authority.refresh()
        rules = self._ledger.authority.rules
        if index.hidden != rules.paths_key[0]:
            index.hidden, index.revision = rules.paths_key[0], None
        if tree.revision != index.revision or index.behind:
            with store.pin(), self.walking:
                catch_up(self.root, index, store, tree, rules, live=live)

    def discard_differences(self) -> None:
        self._journal.finish_skimming()
        with self.walking, self._settling():
            self._unlock_trees()
            found = compare(
                self.root, self._index, self._journal, trust_stamps=self._trusts_stamps or not self.doubtful
            )
            discard_differences(self.root, self._index, found)
        self.doubtful = False

    def collect(
        self, step: StepRecord, warden: Warden, mapped: set[int], *, even_if_empty: bool, held: Collection[int] = ()
    ) -> tuple[list[Delta], list[str]]:
        """Commit what has changed, and return that with any notices.

        Live processes can write to `held` inodes without an event, and to `mapped` ones without moving the stamp.
        """
        ledger, index, stage = self._ledger, self._index, self._ledger.store.stage()
        self.doubtful = True
        with ledger.abandoning(stage.chunks), self._settling():
            with without_host_path(), self.walking:
                self._unlock_trees()
                self._journal.suspect_inodes([*mapped, *held])
                differences = compare(self.root, index, self._journal, mapped, trust_stamps=self._trusts_stamps)
                if refusal := self._evident_refusal(differences):
                    raise warden.deny("write", refusal)
                reading = Reading(self.root, index, stage, differences, mapped)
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
                revision = ledger.commit(stage, describe, warden, deltas)
                if index.revision == revision - 1 and not index.behind:
                    index.revision = revision
                else:  # other steps came between, and the merge may have changed what these paths hold
                    index.behind.update(delta.path for delta in deltas)
            reading.apply_to_index()
            self._journal.suspect(reading.unsettled)
        self.doubtful = False
        return deltas, notices

    def read_only_tops(self) -> Iterator[bytes]:
        """The highest files and directories that policy makes read-only, nearest the top first."""
        rules, tree = self._ledger.authority.rules, self._ledger.store.tree()
        level = [(top, record) for top in DURABLE_TREES if (record := self._index.get(top))]
        while level and rules.read_only:
            level, above = [], level
            for path, record in above:
                if rules.protects(path, record.node, tree):
                    yield from [] if record.node.is_link else [path]
                else:
                    level += [(path + b"/" + name, inner) for name, inner in self._index.records_in(path).items()]

    def _stamps_to_seal(self) -> seal.FolderStamps | None:
        if self._trusts_stamps and not self.doubtful and len(self._index) >= journal.FEWEST_ENTRIES:
            with suppress(OSError):
                if self.intact() and (stamps := seal.stamp_folders(self.root, self._index)):
                    self.discard_differences()  # what the host has done since the last run must not be sealed in
                    return stamps
        return None

    @contextmanager
    def _settling(self) -> Iterator[None]:
        """If the block fails, the differences that it found are still there, and no event will tell of them again."""
        try:
            yield
        except BaseException:
            self._journal.lose_track()
            raise

    def _evident_refusal(self, differences: Differences) -> RefusedError | None:
        """What can be refused from sizes alone is never read: sparse files cost a process nothing to make."""
        authority, index = self._ledger.authority, self._index
        if not differences.changed and not differences.gone:
            return None
        authority.refresh()
        if authority.lacks_gate:
            return gate_absent(DURABLE_TREES[0])
        replaced = [record for top in differences.gone for _, record in index.subtree(top)]
        replaced += [record for path, _ in differences.changed if (record := index.get(path))]
        before = {record.host_ino: record.node.size for record in replaced}
        after, rules, steps = {}, authority.rules, authority.store.steps
        for path, status in differences.changed:
            if stat.S_ISREG(status.st_mode):
                after[status.st_ino] = status.st_size
                # One with several names may be an old file that has just been given another.
                if status.st_size > max(rules.max_file, before.get(status.st_ino, 0)) and status.st_nlink == 1:
                    return file_too_large(path, rules.max_file)
        if sum(after.values()) > max(rules.max_total, steps.bytes_at(steps.head())):
            return workspace_full(rules.max_total)
        return None

    def _unlock_trees(self) -> None:
        # No command could start in a working directory that an earlier one had locked.
        for top in self._tops():
            if (mode := os.stat(top).st_mode) & 0o700 != 0o700:
                os.chmod(top, mode | 0o700)

    def _identities(self) -> list[tuple[int, int]]:
        mounted = (os.fsencode(mounted.directory) for mounted in self._ledger.mounts.values())
        return [(status.st_dev, status.st_ino) for status in map(os.stat, (*self._tops(), *mounted))]

    def _tops(self) -> list[bytes]:
        return [*(os.fsencode(self.root) + tree for tree in DURABLE_TREES), os.fsencode(self._ledger.scratch.directory)]


def make_tops(root: Path) -> None:
    root.mkdir(0o700, exist_ok=True)
    for top in DURABLE_TREES:
        (root / os.fsdecode(top[1:])).mkdir(parents=True, exist_ok=True)


def _unstorable_notices(paths: set[bytes]) -> list[str]:
    if not paths:
        return []
    shown = name_some([path[:200] for path in sorted(paths)])
    return [f"Not saved: {shown}. A workspace holds no FIFO, socket, or path over 4,095 bytes; /tmp does."]


@contextmanager
def without_host_path() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno and error.filename and not isinstance(error, RefusedError):
            raise file_error(error.errno, detail="the container's directory") from None
        raise
