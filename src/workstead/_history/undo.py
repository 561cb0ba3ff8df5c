"""Reverse one step on top of whatever has happened since."""

import time

from workstead._errors import ConflictError
from workstead._fs.ledger import name_some
from workstead._fs.paths import to_text
from workstead._store import Delta, Node, Stage, StepRecord, Store, alike, combined, replay


def reverse(store: Store, records: list[StepRecord], stage: Stage) -> None:
    """Stage the reverse of a step's records, or raise `ConflictError`."""
    parts = [store.deltas_of([record]) for record in records]
    deltas = [delta.reversed() for delta in combined(parts)]
    conflicts = _overwritten_between(parts)
    conflicts.update(path for path, now, then in deltas if not alike(now, then) and not alike(stage.find(path), now))
    if any(later.revision > records[-1].revision for later in store.steps.before(None, 1, changed_only=True)):
        deltas = [_redated(delta, stage.find(delta.path)) for delta in deltas]
    if not conflicts:
        conflicts.update(replay(stage, deltas))
    if conflicts and all(alike(stage.base.find(path), then) for path, _, then in deltas):
        raise ConflictError(
            f"Step {records[0].id} has nothing left to undo: later steps have put back {name_some(sorted(conflicts))}.",
            tuple(map(to_text, sorted(conflicts))),
        )
    if conflicts:
        raise ConflictError(
            f"Step {records[0].id} cannot be undone, because later steps changed {name_some(sorted(conflicts))}. "
            "Undo those first, or restore a snapshot.",
            tuple(map(to_text, sorted(conflicts))),
        )


def caveats(records: list[StepRecord]) -> list[str]:
    if not (others := ", ".join(records[-1].detail.get("shared_with", [])[:10])):
        return []
    return [f"That step ran beside {others}, so some of its changes may be theirs, and some of theirs its."]


def _overwritten_between(parts: list[list[Delta]]) -> set[bytes]:
    """Paths that another step changed between two checkpoints of this one."""
    last: dict[bytes, Delta] = {}
    found = set()
    for deltas in parts:
        for delta in deltas:
            if delta.path in last and not alike(last[delta.path].after, delta.before):
                found.add(delta.path)
            last[delta.path] = delta
    return found


def _redated(delta: Delta, current: Node | None) -> Delta:
    """A later step may have built something from this file, and `make` would trust that over an older source."""
    path, now, then = delta
    if then and (now is None or now.content != then.content or delta.is_directory_time):
        return Delta(path, now, then._replace(mtime_ns=time.time_ns()))
    if now and then and current and now.mtime_ns != current.mtime_ns:  # a later step set it
        return Delta(path, now, then._replace(mtime_ns=current.mtime_ns))
    return delta
