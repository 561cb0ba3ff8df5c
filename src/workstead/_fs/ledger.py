"""The one path by which changes become a step."""

import errno
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from enum import Enum
from pathlib import Path
from typing import Protocol

from workstead._audit.recorder import Recorder
from workstead._errors import ClosedError, ConflictError, Error
from workstead._fs.mounts import Mounts
from workstead._fs.paths import AnyPath, to_bytes
from workstead._fs.scratch import Scratch
from workstead._fs.view import View
from workstead._policy.gate import Gate
from workstead._store import Chunks, Stage, StaleError, StepRecord, Store


class Errand(Enum):
    """What keeps live processes in the container, and everyone else, in sight of one another."""

    SAVE_BACKGROUND = b"s"
    CHECKPOINT = b"k"  # runs in progress too
    CATCH_UP = b"u"


class Door(Protocol):
    """Where `Files` gets its views: from the workspace, one step a call, or from a run, all in the run's step."""

    def reading(self) -> View: ...

    def writing(self, op: str, target: AnyPath, chunks: Chunks | None = None) -> AbstractContextManager[View]:
        """For quick work. Other writers wait, so what the block reads is still true when it commits."""

    def writing_at_length(self, op: str, target: AnyPath) -> AbstractContextManager[View]:
        """For slow work. Other writers go on meanwhile, and this step wins where they meet."""

    def abandon(self, chunks: Chunks) -> None:
        """These will never be part of a step."""


class Ledger:
    """A workspace's `Door`. A block that raises changes nothing in the durable trees."""

    def __init__(self, store: Store, folder: Path, actor: str | None, recorder: Recorder, gate: Gate) -> None:
        self.recorder = recorder
        self.gate = gate
        self.store = store
        self.folder = folder
        self.scratch = Scratch(folder)
        self.mounts = Mounts({}, folder)
        self.actor = actor
        self.mount_settings: object = None  # as they were stored when `mounts` was made
        self.run_errand: Callable[[Errand], None] = lambda errand: None  # the mirror sets this

    def before_access(self, errand: Errand = Errand.SAVE_BACKGROUND) -> None:
        """What live processes have written comes before whatever is done next."""
        if self.store.setting("mounts") != self.mount_settings:
            raise ClosedError(f"The mounts of {self.store.database.name} were changed elsewhere. Open it again.")
        self.run_errand(errand)

    def after_change(self) -> None:
        self.run_errand(Errand.CATCH_UP)

    def reading(self) -> View:
        self.before_access()
        return View(self.store.stage(), self.scratch, self.mounts)

    def for_run(self, *, read_only: bool) -> View:
        return View(self.store.stage(), self.scratch, self.mounts, as_agent=True, read_only=read_only)

    @contextmanager
    def writing(self, op: str, target: AnyPath, chunks: Chunks | None = None) -> Iterator[View]:
        chunks = chunks or self.store.chunks()
        with self.abandoning(chunks), self.exclusive(), self._step(op, target, chunks) as view:
            yield view

    @contextmanager
    def writing_at_length(self, op: str, target: AnyPath, *, strict: bool = False) -> Iterator[View]:
        """With `strict` it does not win, but raises `ConflictError`, if what it read has changed meanwhile."""
        self.before_access()
        with self.abandoning(chunks := self.store.chunks()), self._step(op, target, chunks, strict) as view:
            yield view
        self.after_change()

    @contextmanager
    def exclusive(self, first: Errand = Errand.SAVE_BACKGROUND) -> Iterator[None]:
        """See `Store.exclusive`."""
        self.before_access(first)
        with self.store.exclusive():
            yield
        self.after_change()

    def new_step(self, op: str, target: AnyPath = b"") -> StepRecord:
        return StepRecord(StepRecord.new_id(), op, to_bytes(target), self.actor)

    def commit(self, stage: Stage, describe: Callable[[list[bytes]], StepRecord], *, strict: bool = False) -> int:
        """See `Store.commit`."""
        if stage.changed:
            self.mounts.make_points(stage)
        return self.store.commit(stage, describe, strict=strict)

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

    @contextmanager
    def _step(self, op: str, target: AnyPath, chunks: Chunks, strict: bool = False) -> Iterator[View]:
        step, stage = self.new_step(op, target), self.store.stage(chunks)
        view = View(stage, self.scratch, self.mounts)
        yield view
        if stage.changed:
            try:
                self.commit(
                    stage, lambda paths: step.noting(conflict_notices([*view.overridden, *paths])), strict=strict
                )
            except StaleError:
                raise ConflictError(
                    "Another step changed the same files meanwhile, so nothing was saved. Try again."
                ) from None


class OpenStep:
    """The `Door` of a step that someone else will commit."""

    def __init__(self, view: View) -> None:
        self._view = view

    def reading(self) -> View:
        return self._view

    def writing(self, op: str, target: AnyPath, chunks: Chunks | None = None) -> AbstractContextManager[View]:
        return nullcontext(self.reading())

    def writing_at_length(self, op: str, target: AnyPath) -> AbstractContextManager[View]:
        return self.writing(op, target)

    def abandon(self, chunks: Chunks) -> None:
        """They are the whole step's, which goes on."""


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
