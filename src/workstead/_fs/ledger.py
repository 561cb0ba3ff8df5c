"""The one path by which changes become a step."""

import errno
import posixpath
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from enum import Enum
from pathlib import Path
from typing import Protocol

from workstead._audit.recorder import Entry, Outcome, Recorder
from workstead._errors import ClosedError, ConflictError, Error
from workstead._fs.authority import Authority, Warden, entries_of
from workstead._fs.last_use import note_use
from workstead._fs.mounts import Mounts
from workstead._fs.paths import AnyPath, to_bytes
from workstead._fs.policed import PolicedView
from workstead._fs.scratch import Scratch
from workstead._fs.secret_files import SecretFiles
from workstead._policy.gate import Gate, inside_gate
from workstead._policy.refusals import RefusedError
from workstead._policy.review import require_room
from workstead._store import Chunks, Delta, Stage, StaleError, StepRecord, Store

_UNRESOLVED = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG, errno.EACCES)
_OUTCOMES: dict[str, Outcome] = {"completed": "ok", "refused": "denied"}
_TURN_SECONDS = 0.5
_CHANGED_MEANWHILE = "Another step changed the same files meanwhile, so nothing was saved. Try again."


class Errand(Enum):
    """What keeps live processes in the container, and everyone else, in sight of one another."""

    SAVE_BACKGROUND = b"s"
    CHECKPOINT = b"k"  # runs in progress too
    CATCH_UP = b"u"
    END_PROCESSES = b"e"  # the path rules have changed


class Door(Protocol):
    """Where `Files` gets its views: from the workspace, one step a call, or from a run, all in the run's step."""

    def reading(self) -> PolicedView: ...

    def writing(self, op: str, target: AnyPath, chunks: Chunks | None = None) -> AbstractContextManager[PolicedView]:
        """For quick work. Other writers wait, so what the block reads is still true when it commits."""

    def writing_at_length(self, op: str, target: AnyPath) -> AbstractContextManager[PolicedView]:
        """For slow work. Other writers go on meanwhile, and this step wins where they meet."""

    def abandon(self, chunks: Chunks) -> None:
        """These will never be part of a step."""

    def account(self, op: str, error: OSError | None) -> None:
        """A call that named a path has ended."""


class Ledger:
    """A workspace's `Door`. A block that raises changes nothing in the durable trees."""

    def __init__(self, store: Store, folder: Path, actor: str | None, recorder: Recorder, gate: Gate) -> None:
        self.store = store
        self.recorder = recorder
        self.authority = Authority(store, recorder, gate)
        self.folder = folder
        self.scratch = Scratch(folder)
        self.mounts = Mounts({}, folder)
        self.actor = actor
        self.mount_settings: object = None  # as they were stored when `mounts` was made
        self._turn = threading.Condition()
        self._turn_ends = 0.0
        self.facade: object = None  # only held, so that it lasts as long as any of its parts is in use
        self.run_errand: Callable[[Errand], None] = lambda errand: None  # the mirror sets this

    def before_access(self, errand: Errand = Errand.SAVE_BACKGROUND) -> None:
        """What live processes have written comes before whatever is done next."""
        note_use(self.folder)
        self.authority.refresh()
        if self.authority.mounts != self.mount_settings:
            raise ClosedError(f"The mounts of {self.store.database.name} were changed elsewhere. Open it again.")
        if not inside_gate():  # which the mirror may be waiting for
            self.run_errand(errand)

    def after_change(self) -> None:
        if not inside_gate():
            self.run_errand(Errand.CATCH_UP)

    def reading(self) -> PolicedView:
        self.before_access()
        return PolicedView(self.store.stage(), self.scratch, self.mounts, Warden(self.authority))

    def for_run(self, warden: Warden, secret_files: SecretFiles | None, *, read_only: bool) -> PolicedView:
        stage = self.store.stage()
        return PolicedView(
            stage, self.scratch, self.mounts, warden, as_agent=True, read_only=read_only, secret_files=secret_files
        )

    @contextmanager
    def writing(self, op: str, target: AnyPath, chunks: Chunks | None = None) -> Iterator[PolicedView]:
        chunks = chunks or self.store.chunks()
        with self.abandoning(chunks), self.undisturbed(), self._step(op, target, chunks, wins=False) as view:
            yield view

    @contextmanager
    def writing_at_length(self, op: str, target: AnyPath, *, strict: bool = False) -> Iterator[PolicedView]:
        """With `strict` it does not win, but raises `ConflictError`, if what it read has changed meanwhile."""
        self.before_access()
        with self.abandoning(chunks := self.store.chunks()), self._step(op, target, chunks, strict) as view:
            yield view
        self.after_change()

    @contextmanager
    def undisturbed(self, first: Errand = Errand.SAVE_BACKGROUND) -> Iterator[None]:
        """Keep other writers out, unless a gate might keep them waiting for a person. Commit with `losing`."""
        self.before_access(first)
        with self._taking_turns() if self.authority.gate.present else self.store.exclusive():
            yield
        self.after_change()

    @contextmanager
    def _taking_turns(self) -> Iterator[None]:
        """This process's writers wait for one another, but not for one that the gate keeps."""
        with self._turn:
            while (left := self._turn_ends - time.monotonic()) > 0:
                self._turn.wait(left)
            self._turn_ends = ends = time.monotonic() + _TURN_SECONDS
        try:
            yield
        finally:
            with self._turn:
                if self._turn_ends == ends:
                    self._turn_ends = 0.0
                    self._turn.notify()

    def new_step(self, op: str, target: AnyPath = b"") -> StepRecord:
        return StepRecord(StepRecord.new_id(), op, to_bytes(target), self.actor)

    def commit(
        self,
        stage: Stage,
        describe: Callable[[list[bytes]], StepRecord],
        warden: Warden | None = None,
        deltas: Sequence[Delta] | None = None,
        *,
        strict: bool = False,
    ) -> int:
        """`Store.commit`, with the gate asked first, and policy, quota and audit in the same transaction.

        `deltas` are the stage's, if the caller has them already.
        """
        authority, base, changes = self.authority, stage.base, stage.deltas() if deltas is None else deltas
        warden = warden or Warden(authority)
        if changes and authority.gate.present:
            warden.review(changes, base)  # so that nobody is asked to approve what cannot be done
            warden.ask_about(changes)

        def admit(final: Stage) -> None:
            authority.refresh()
            warden.review(changes, base)
            try:
                require_room(authority.rules, self.store, final)
            except RefusedError as refusal:
                raise warden.deny("write", refusal) from None
            self.store.database.time_this_commit = lambda seconds: self.recorder.time("storage", seconds)

        def describe_and_audit(conflicts: list[bytes]) -> StepRecord:
            self._audit(step := describe(conflicts), changes)
            return step

        if not stage.changed:
            return self.store.commit(stage, describe_and_audit)
        self.mounts.make_points(stage)
        return self.store.commit(stage, describe_and_audit, strict=strict, admit=admit)

    def abandon(self, chunks: Chunks, *, disk_full: bool = False) -> None:
        if chunks.settle() or disk_full:
            from workstead._store.retention import sweep

            with suppress(OSError, Error):  # gc will do it otherwise
                sweep(self.store)

    @contextmanager
    def abandoning(self, chunks: Chunks) -> Iterator[None]:
        """If the block fails, give back the room that its content took."""
        try:
            yield
        except BaseException as error:
            self.abandon(chunks, disk_full=isinstance(error, OSError) and error.errno == errno.ENOSPC)
            raise

    def account(self, op: str, error: OSError | None) -> None:
        is_told = error is None or isinstance(error, RefusedError)
        self.recorder.count(
            "paths.missed" if error and not is_told and error.errno in _UNRESOLVED else "paths.resolved"
        )
        if error is not None and error.filename and not is_told:
            path = posixpath.join("/workspace", str(error.filename))
            if isinstance(error, PermissionError):
                self.recorder.record(op, path, "denied", None, error.strerror)
            else:
                self.recorder.note(op, path, "error", None, error.strerror)

    def _audit(self, step: StepRecord, deltas: Sequence[Delta]) -> None:
        entries, counted = entries_of(deltas), None
        if step.op == "run" and not step.is_checkpoint:
            backend, status = step.detail["backend"], step.detail["status"]
            detail = f"{backend} {status} {step.detail['exit_code']}"
            entries.insert(0, Entry("run", [step.target], _OUTCOMES.get(status, "error"), detail))
            counted = f"runs.{backend}"
        elif step.op in ("undo", "restore"):
            entries.insert(0, Entry(step.op, [step.target]))
        if entries:
            self.recorder.enclose(entries, step.id, step.id if step.op == "run" else None, step.actor, counted)

    @contextmanager
    def _step(
        self, op: str, target: AnyPath, chunks: Chunks, strict: bool = False, wins: bool = True
    ) -> Iterator[PolicedView]:
        step, stage = self.new_step(op, target), self.store.stage(chunks)
        view = PolicedView(stage, self.scratch, self.mounts, Warden(self.authority))
        yield view

        def describe(conflicts: list[bytes]) -> StepRecord:
            return (step if wins else losing(step)(conflicts)).noting(conflict_notices([*view.overridden, *conflicts]))

        if stage.changed:
            try:
                self.commit(stage, describe, view.warden, strict=strict)
            except StaleError:
                raise ConflictError(_CHANGED_MEANWHILE) from None


class OpenStep:
    """The `Door` of a step that someone else will commit."""

    def __init__(self, view: PolicedView) -> None:
        self._view = view

    def reading(self) -> PolicedView:
        return self._view

    def writing(self, op: str, target: AnyPath, chunks: Chunks | None = None) -> AbstractContextManager[PolicedView]:
        return nullcontext(self.reading())

    def writing_at_length(self, op: str, target: AnyPath) -> AbstractContextManager[PolicedView]:
        return self.writing(op, target)

    def abandon(self, chunks: Chunks) -> None:
        """They are the whole step's, which goes on."""

    def account(self, op: str, error: OSError | None) -> None:
        """A program's failed calls are its own business."""


def losing(step: StepRecord) -> Callable[[list[bytes]], StepRecord]:
    """Describes a step that must not override another."""

    def describe(conflicts: list[bytes]) -> StepRecord:
        if conflicts:
            raise ConflictError(_CHANGED_MEANWHILE)
        return step

    return describe


def conflict_notices(conflicts: list[bytes]) -> list[str]:
    if not conflicts:
        return []
    return [
        f"Conflict: another step changed {name_some(conflicts)} at the same time. "
        "The later change stands, and the other version is kept in history."
    ]


def name_some(paths: list[bytes], most: int = 10) -> str:
    named = ", ".join(path.decode("utf-8", "backslashreplace") for path in paths[:most])
    return named if len(paths) <= most else f"{named} and {len(paths) - most} more"
