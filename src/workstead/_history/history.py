"""`ws.history`."""

import errno
import time
from contextlib import AbstractContextManager
from dataclasses import dataclass

from workstead._errors import BusyError, InvalidArgumentError, NotFoundError, file_error
from workstead._fs.authority import Warden
from workstead._fs.files import Files
from workstead._fs.ledger import Errand, Ledger, OpenStep, losing
from workstead._fs.mirror.tenancy import Tenancy
from workstead._fs.policed import PolicedView
from workstead._history import undo
from workstead._history.patch import patch
from workstead._history.step import Step, step_of
from workstead._history.undoable import Undoable
from workstead._runtime.records import record_lost_runs
from workstead._store import Delta, Stage, StepRecord, replay
from workstead._store.snapshots import SnapshotRecord

_PAGE = 1000
_STILL_RUNNING = "Commands are still running in this workspace, and may change the restored files again."
_LONGEST_LABEL = 200


@dataclass(frozen=True)
class Snapshot:
    id: str
    label: str | None
    at: float


class History:
    """Every step is a point to return to. A *point* is a snapshot's id or label, or a step's id for just after it.

    before = ws.history.snapshot("before")
    result = ws.run("rm -rf src")
    print(ws.history.diff(before))
    ws.history.undo(result.id)
    """

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._store = ledger.store
        self._undoable = Undoable(ledger.store)

    def steps(self, limit: int | None = None, *, before: str | None = None) -> list[Step]:
        """The steps, oldest first. `limit` keeps the newest so many, and `before` only those before that step."""
        if limit is not None and not (isinstance(limit, int) and limit >= 0):
            raise InvalidArgumentError(f"limit is a number of steps, or None for all, not {limit!r:.80}.")
        self._ledger.before_access()
        record_lost_runs(self._ledger)
        found: dict[str, Step] = {}
        revision = None if before is None else self._records(before)[-1].revision
        while records := self._store.steps.before(revision, _PAGE if limit is None else min(limit + 1, _PAGE)):
            for record in records:
                if limit is not None and len(found) >= limit:
                    return [*reversed(found.values())]
                # A checkpoint stands for its run only until something later does.
                if not record.is_checkpoint or self._records(record.id)[-1].revision == record.revision:
                    found.setdefault(record.id, step_of(record, self._store))
            revision = records[-1].revision
        return [*reversed(found.values())]

    def diff(self, since: str, until: str | None = None, *, binary: bool = False) -> str:
        """A unified diff from one point to another, or to now. `binary` adds binary and large files, for git."""
        self._ledger.before_access()
        with self._store.pin():
            end = self._store.steps.head() if until is None else self._revision(until)
            start = self._revision(since)
            return self._patch(self._store.deltas(start, end), start, end, binary)

    def show(self, step: "str | Step | None" = None, *, binary: bool = False) -> str:
        """The diff of one step: by default, the one that `undo` would take."""
        self._ledger.before_access()
        with self._store.pin():
            records = self._records(self._undoable.latest() if step is None else step)
            return self._patch(self._store.deltas_of(records), records[0].revision - 1, records[-1].revision, binary)

    def at(self, point: str) -> Files:
        """The files as they were at a point, read-only and without `/tmp` or mounts."""
        self._revision(point)
        return Files(_Past(self, point))

    def undo(self, step: "str | Step | None" = None) -> Step:
        """Reverse one step's changes, as a new step. By default, the newest step that has not been undone.

        Raises `ConflictError`, naming the files, if later steps changed them. To redo, undo the step this returns.
        """
        record_lost_runs(self._ledger)
        with self._ledger.undisturbed():
            records = self._records(self._undoable.latest() if step is None else step)
            if records[-1].is_checkpoint:
                raise BusyError(f"Step {records[0].id} is still running. Wait for it, or kill it, first.")
            stage = self._store.stage()
            undo.reverse(self._store, records, stage)
            return self._commit(stage, "undo", records[0].id, undo.caveats(records))

    def restore(self, id_or_label: str) -> Step:
        """Make `/workspace` and `/home/agent` what they were at a point. This is a step, so it can be undone."""
        with self._ledger.undisturbed(Errand.CHECKPOINT):
            stage = self._store.stage()
            replay(stage, self._store.deltas(stage.base.revision, self._revision(id_or_label)))
            busy = self._store.running.all() or Tenancy(self._ledger.folder).busy
            return self._commit(stage, "restore", id_or_label, [_STILL_RUNNING] if busy else [])

    def checkpoint(self) -> None:
        """Save what container runs in progress have written so far, so that `ws.fs` sees it. Each stays one step."""
        self._ledger.before_access(Errand.CHECKPOINT)

    def snapshot(self, label: str | None = None, *, at: str | None = None) -> str:
        """Keep this point, or the point `at`, until it is deleted, and return its id.

        Of a run in progress it has only checkpoints.
        """
        if label is not None and not (
            isinstance(label, str) and 0 < len(label) <= _LONGEST_LABEL and label.isprintable()
        ):
            raise InvalidArgumentError(f"A snapshot's label is 1 to {_LONGEST_LABEL} printable characters.")
        with self._ledger.undisturbed(), self._store.exclusive():
            if label is not None and (self._store.snapshots.find(label) or self._store.steps.with_id(label)):
                raise InvalidArgumentError(f"The label {label!r} is taken. Choose another, or delete that snapshot.")
            revision = self._store.steps.head() if at is None else self._revision(at)
            snapshot = SnapshotRecord(StepRecord.new_id(), label, revision, time.time())
            self._store.snapshots.add(snapshot)
        return snapshot.id

    def snapshots(self) -> list[Snapshot]:
        return [Snapshot(record.id, record.label, record.at) for record in self._store.snapshots.all()]

    def delete_snapshot(self, id_or_label: str) -> None:
        with self._ledger.undisturbed(), self._store.exclusive():
            if not (snapshot := self._store.snapshots.find(_checked(id_or_label))):
                raise NotFoundError(f"There is no snapshot {id_or_label!r}. history.snapshots() lists those there are.")
            self._store.snapshots.remove(snapshot.id)

    def _unhidden(self, deltas: list[Delta], start: int, end: int) -> list[Delta]:
        if not (rules := self._ledger.authority.rules).hidden:
            return deltas
        old, new = self._store.tree(start), self._store.tree(end)
        return [d for d in deltas if not (rules.hides(d.path, d.before, old) or rules.hides(d.path, d.after, new))]

    def _patch(self, deltas: list[Delta], start: int, end: int, binary: bool) -> str:
        deltas, warden = self._unhidden(deltas, start, end), Warden(self._ledger.authority)
        for delta in deltas:
            if delta.kind and (node := delta.after or delta.before) and node.is_file:
                warden.ask("read", delta.path, node.size)
                warden.note("read", delta.path)
        return patch(deltas, self._store.chunks(), binary=binary)

    def _commit(self, stage: Stage, op: str, target: str, notices: list[str]) -> Step:
        record = self._ledger.new_step(op, target).noting(notices)
        self._ledger.commit(stage, losing(record))
        return step_of(self._records(record.id)[0], self._store)

    def _revision(self, point: "str | Step") -> int:
        snapshot = self._store.snapshots.find(_checked(point))
        return snapshot.revision if snapshot else self._records(point, "snapshot or step")[-1].revision

    def _records(self, step: "str | Step", kind: str = "step") -> list[StepRecord]:
        id = _checked(step)
        if records := self._store.steps.with_id(id):
            return records
        if any(run.id == id for run in self._store.running.all()):
            raise BusyError(f"Step {id} is still running. Wait for it, or kill it, first.")
        raise NotFoundError(f"There is no {kind} {id!r}, or it is past retention. `workstead log` shows the steps.")


class _Past(OpenStep):
    """Looks its point up on every call, so that one which gc has dropped is an error and never a partial tree."""

    def __init__(self, history: History, point: str) -> None:
        self._history = history
        self._point = point

    def reading(self) -> PolicedView:
        ledger, stage = self._history._ledger, _PinnedStage(self._history, self._point)
        ledger.authority.refresh()
        view = PolicedView(stage, ledger.scratch, None, Warden(ledger.authority), read_only=True)
        view.before_scratch = _refuse_scratch
        return view

    def writing(self, op: str, target: object, chunks: object = None) -> AbstractContextManager[PolicedView]:
        raise file_error(errno.EROFS, detail="the past cannot be changed")


class _PinnedStage(Stage):
    """Keeps gc away for as long as it is in use, such as by a walk or an export."""

    def __init__(self, history: History, point: str) -> None:
        self._pin = history._store.pin()
        try:
            super().__init__(history._store.tree(history._revision(point)))
        except BaseException:
            self._pin.release()
            raise


def _refuse_scratch() -> None:
    raise file_error(errno.ENOENT, "/tmp", "it is not in history")


def _checked(point: "str | Step") -> str:
    id = point.id if isinstance(point, Step) else point
    if not isinstance(id, str) or not id.isprintable():
        raise InvalidArgumentError(f"{point!r:.80} is not an id or a label. For a run, pass result.id.")
    return id
