"""The step that a mount's users are making: one open stage, and the files that they have open in it."""

import errno
import threading
from collections.abc import Callable

from workstead._fs.authority import Warden
from workstead._fs.fuse.open_file import OpenFile
from workstead._fs.ledger import Ledger, conflict_notices
from workstead._fs.paths import DURABLE_TREES
from workstead._fs.policed import PolicedView
from workstead._fs.volume import Spot
from workstead._host.locks import FileLock
from workstead._policy.refusals import RefusedError, history_full, run_too_large
from workstead._store import Delta, Stage, StepRecord, paths_of, replay

_MOST_EDITED_CHUNKS = 96  # 24 MiB


class LiveStep:
    """Hold `lock` around every use. It comes before the database's."""

    def __init__(self, ledger: Ledger, warden: Callable[[], Warden], kind: type[PolicedView] = PolicedView) -> None:
        self.ledger = ledger
        self.lock = threading.RLock()
        self.stage = ledger.store.stage()
        self.files: dict[int, OpenFile] = {}  # those that have a name, by inode
        self.displaced: dict[bytes, OpenFile] = {}  # by the path from which another step took each
        self.outdated: set[OpenFile] = set()  # changed by another step since the kernel was last told to forget them
        self.over_quota: RefusedError | None = None
        self.directories: dict[bytes, Spot] = {}  # those resolved so far
        self._warden = warden
        self._kind = kind
        self._view: PolicedView | None = None
        self._rules = ledger.authority.rules
        self._unsealed: set[OpenFile] = set()
        self._nameless: set[OpenFile] = set()
        self._overridden: set[bytes] = set()
        self._unmeasured = 0  # chunks sealed since the database's size was last looked at
        self._pin: FileLock | None = None

    def view(self) -> PolicedView:
        ledger, view, warden = self.ledger, self._view, self._warden()
        ledger.authority.refresh_if_old()
        if view is None or view.warden is not warden or self._rules is not ledger.authority.rules:
            view = self._view = self._kind(self.stage, ledger.scratch, ledger.mounts, warden, as_agent=True)
            self._rules = ledger.authority.rules
            self.directories.clear()
            self._pin = self._pin or ledger.store.pin()  # gc must leave the stage's base, and open files' chunks
        return view

    def open(self, spot: Spot) -> OpenFile:
        # Displaced since the kernel looked it up, so the pages of two files would mix in one cache.
        if (earlier := self.displaced.pop(spot.path, None)) and earlier.is_nameless:
            earlier.failure = errno.ESTALE
        if (file := self.files.get(spot.node.ino)) is None:
            file = self.files[spot.node.ino] = OpenFile(spot.node, self.stage.chunks)
        file.handles += 1
        return file

    def release(self, file: OpenFile) -> None:
        file.handles -= 1
        if not file.handles:
            if not file.is_nameless:
                self.seal(file)
                del self.files[file.ino]
            self._unsealed.discard(file)
            self._nameless.discard(file)
            self.outdated.discard(file)
            self.displaced = {path: other for path, other in self.displaced.items() if other is not file}

    def require_room(self, file: OpenFile, spot: Spot, size: int) -> None:
        """Raises unless quotas let `file` have that size, counting what the stage has yet to hear of."""
        if size <= file.size:
            return
        view, stage = self.view(), self.stage
        unheard = sum(other.size for other in self._nameless)
        unheard += sum(other.size - other.sealed_size for other in self._unsealed if not other.is_nameless)
        stage.growth += unheard
        try:
            view.allowance.require(spot._replace(found=file.node(1)), size, file.size)
            # The allowance holds only runs to this, but it binds the processes that outlive them too.
            if view.warden.give_up and stage.growth + size - file.size > self._rules.max_run:
                raise view.warden.deny("write", run_too_large(self._rules.max_run))
        except RefusedError as refusal:
            self.over_quota = refusal
            raise
        finally:
            stage.growth -= unheard
            view.warden.over_quota = None  # it is the step that is refused, whichever run's it turns out to be

    def note_written(self, file: OpenFile) -> None:
        file.is_written = True
        self._unsealed.add(file)
        if self._unmeasured > _MOST_EDITED_CHUNKS:  # files that come and go take room too, and pass no other quota
            most = self.ledger.authority.rules.max_database
            if self.ledger.store.database.uses_more_than(most):
                self.over_quota = history_full(most)
                raise self.view().warden.deny("write", self.over_quota)
            self._unmeasured = 0
        if sum(len(other.edited) for other in self._unsealed) > _MOST_EDITED_CHUNKS:
            for other in list(self._unsealed):
                self.seal(other)

    def seal(self, file: OpenFile) -> None:
        """Tell the stage what has been written to a file."""
        if file in self._unsealed:
            self._unmeasured += len(file.edited)
            file.seal()
            self._unsealed.discard(file)
            if file.is_nameless:
                file.chunks.track(None, file.node(0))
            elif node := self.stage.node(file.ino):
                self.stage.put(node._replace(size=file.size, mtime_ns=file.mtime_ns, content=file.content))

    def note_unlinked(self, ino: int) -> None:
        if ino in self.files and self.stage.node(ino) is None:
            self.files[ino].mode = self.stage.nodes[ino].mode
            self._orphan(self.files.pop(ino))

    def save(self, step: StepRecord, warden: Warden, *, even_if_empty: bool) -> tuple[list[Delta], list[str]]:
        """Commit, and return the changes with any notices. If that raises, the stage is as it was."""
        if self.over_quota:  # what went on after it has left half a file
            raise self.over_quota
        self._seal_named()
        self._unlock_trees()
        stage, deltas, notices = self.stage, self.stage.deltas(), list[str]()
        if all(delta.is_directory_time for delta in deltas):
            stage, deltas = self.ledger.store.stage(), []

        def describe(conflicts: list[bytes]) -> StepRecord:
            notices.extend(conflict_notices(sorted({*self._overridden, *conflicts})))
            return step.noting(notices)

        if deltas or even_if_empty:
            with stage.chunks.kept_on_failure():
                self.ledger.commit(stage, describe, warden, deltas)
        if not deltas:
            self.stage.chunks.settle()
        self._restart()
        return deltas, notices

    def discard(self) -> None:
        """Drop what is unsaved. Those who wrote it find out when they next use the file."""
        for file in [file for file in self.files.values() if file.is_written or file.ino in self.stage.created]:
            file.failure = errno.EIO
            self._unsealed.discard(file)
            self._orphan(self.files.pop(file.ino))
        chunks = self.stage.chunks
        self._restart()
        self.ledger.abandon(chunks)

    def catch_up(self) -> None:
        """Put others' steps beneath what is staged."""
        store, was = self.ledger.store, self.stage
        if (head := store.steps.head()) == was.base.revision:
            return
        self._seal_named()
        stage = Stage(store.tree(head), was.chunks)
        self._overridden.update(replay(stage, was.deltas()))
        self._move_to(stage)

    def close(self) -> None:
        self.files, self._nameless, self._unsealed = {}, set(), set()
        self.discard()

    def _restart(self) -> None:
        self._overridden, self.over_quota = set(), None
        self._move_to(self.ledger.store.stage())
        for file in self.files.values():
            file.is_written = False
        if self._pin and not (self.files or self._nameless):
            self._pin.release()
            self._pin = None

    def _move_to(self, stage: Stage) -> None:
        was, files = self.stage, self.files
        self.stage, self.files, self._view = stage, {}, None
        for file in files.values():
            node, paths = stage.node(file.ino), paths_of(was, file.ino)
            if node is None or (file.is_written and node.content != file.content):
                # A merge may have given the same file another number, and left its own to a renamed original.
                twins = (found for path in paths if (found := stage.find(path)) and found.is_file)
                node = next((twin for twin in twins if twin.content == file.content and twin.ino not in files), node)
            kept = paths_of(stage, node.ino) if node else []
            for path in paths:
                if path not in kept:
                    self.displaced.setdefault(path, file)
            for path in kept:
                if self.displaced.get(path) is file:
                    del self.displaced[path]
            if node is None:
                self._orphan(file)
                continue
            if node.content != file.content:
                self.outdated.add(file)
            file.show(node, stage.chunks)
            self.files[node.ino] = file

    def _orphan(self, file: OpenFile) -> None:
        file.is_nameless = True
        self._nameless.add(file)

    def _seal_named(self) -> None:
        for file in [file for file in self._unsealed if not file.is_nameless]:
            self.seal(file)

    def _unlock_trees(self) -> None:
        # No command could start in a working directory that an earlier one had locked.
        for path in DURABLE_TREES if self.stage.changed else ():
            if (top := self.stage.find(path)) and top.mode & 0o700 != 0o700:
                self.stage.set_mode(top, top.mode & 0o7777 | 0o700)
