"""One step, as users see it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial

from workstead._errors import NotFoundError
from workstead._fs.changes import Change, changes_of
from workstead._fs.paths import to_text
from workstead._store import StepRecord, Store


@dataclass(frozen=True)
class Step:
    """A write, a tool call, a run, an undo or a restore."""

    id: str
    at: float  # seconds since 1970
    actor: str | None
    op: str  # such as `write`, `run`, `undo`, `restore` or `background`
    target: str  # a path, the start of a run's source, or what was undone or restored
    notices: list[str]
    # For a run. `status` is that of its result, or `running` for one that has only been checkpointed so far.
    backend: str | None
    status: str | None
    exit_code: int | None
    _read_changes: Callable[[], list[Change]] = field(repr=False, compare=False)

    @cached_property
    def changes(self) -> list[Change]:
        """Read on first use, so the workspace must still be open."""
        return self._read_changes()


def step_of(record: StepRecord, store: Store) -> Step:
    detail = record.detail
    described = (record.id, record.at, record.actor, record.op, to_text(record.target), detail.get("notices", []))
    as_a_run = (detail.get("backend"), detail.get("status"), detail.get("exit_code"))
    return Step(*described, *as_a_run, partial(_changes, store, record.id))


def _changes(store: Store, id: str) -> list[Change]:
    with store.pin():
        if not (records := store.steps.with_id(id)):
            raise NotFoundError(f"Step {id} is past retention. Take a snapshot to keep a point for longer.")
        return changes_of(store.deltas_of(records))
