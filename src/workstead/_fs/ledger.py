"""The one path by which changes become a step."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Protocol

from workstead._fs.paths import AnyPath, to_bytes
from workstead._fs.scratch import Scratch
from workstead._fs.view import View
from workstead._store import Chunks, Stage, StepRecord, Store


class Door(Protocol):
    """Where `Files` gets its views: from the workspace, one step a call, or from a run, all in the run's step."""

    def reading(self) -> View: ...

    def writing(self, op: str, target: AnyPath, chunks: Chunks | None = None) -> AbstractContextManager[View]:
        """For quick work. Other writers wait, so what the block reads is still true when it commits."""

    def writing_at_length(self, op: str, target: AnyPath) -> AbstractContextManager[View]:
        """For slow work. Other writers go on meanwhile, and this step wins where they meet."""


class Ledger:
    """A workspace's `Door`. A block that raises changes nothing in the durable trees."""

    def __init__(self, store: Store, folder: Path, actor: str | None) -> None:
        self.store = store
        self.folder = folder
        self.scratch = Scratch(folder)
        self.actor = actor

    def reading(self) -> View:
        return View(self.store.stage(), self.scratch)

    def for_run(self, *, read_only: bool) -> View:
        return View(self.store.stage(), self.scratch, as_agent=True, read_only=read_only)

    @contextmanager
    def writing(self, op: str, target: AnyPath, chunks: Chunks | None = None) -> Iterator[View]:
        with self.store.exclusive(), self._step(op, target, self.store.stage(chunks)) as view:
            yield view

    def writing_at_length(self, op: str, target: AnyPath) -> AbstractContextManager[View]:
        return self._step(op, target, self.store.stage())

    def commit(self, stage: Stage, describe: Callable[[list[bytes]], StepRecord], *, strict: bool = False) -> int:
        """See `Store.commit`."""
        return self.store.commit(stage, lambda conflicts: describe(conflicts)._replace(actor=self.actor), strict=strict)

    @contextmanager
    def _step(self, op: str, target: AnyPath, stage: Stage) -> Iterator[View]:
        step = StepRecord(StepRecord.new_id(), op, to_bytes(target))
        yield View(stage, self.scratch)
        if stage.changed:
            self.commit(stage, lambda conflicts: step._replace(detail={"notices": conflict_notices(conflicts)}))


class OpenStep:
    """The `Door` of a step that someone else will commit."""

    def __init__(self, view: View) -> None:
        self._view = view

    def reading(self) -> View:
        return self._view

    def writing(self, op: str, target: AnyPath, chunks: Chunks | None = None) -> AbstractContextManager[View]:
        return nullcontext(self._view)

    def writing_at_length(self, op: str, target: AnyPath) -> AbstractContextManager[View]:
        return nullcontext(self._view)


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
