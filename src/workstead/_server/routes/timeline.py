"""A workspace's steps as people read them: newest first, with their output and a diff of a size that can be shown."""

import json
from dataclasses import dataclass
from typing import Annotated, Literal
from weakref import WeakKeyDictionary

from fastapi import Query, Response

from workstead._errors import NotFoundError
from workstead._fs.paths import to_text
from workstead._history.history import Snapshot
from workstead._home.bucket.marker import Marker
from workstead._policy.rules import Rules
from workstead._runtime.records import record_lost_runs
from workstead._server.hosted import Hosted
from workstead._server.replies import reply
from workstead._server.routes.listing import State, state_of
from workstead._server.visit import Visiting, workspace_router
from workstead._store import Delta, StepRecord, Store

router = workspace_router("console")

_CHANGES_A_PAGE = 100
_BYTES_COMPARED = 1 << 20  # for one page
_LONGEST_DIFF = 200_000  # characters, of a value too
_MOST_UNDOS_FOLLOWED = 20

# Finding a step's changes takes time in proportion to them all, so those of the last large one are kept for its pages.
_last_large: "WeakKeyDictionary[Hosted, tuple[int, Rules, list[Delta]]]" = WeakKeyDictionary()

Revision = Annotated[int | None, Query(ge=0, lt=1 << 62)]


@dataclass(frozen=True)
class Moment:
    """A step. The fields from `backend` on are a run's."""

    id: str
    at: float
    actor: str | None
    op: str
    target: str
    undone: str | None  # for an undo, the `op` and `target` of the step that it reversed, or put back
    is_redo: bool  # an undo that puts that step back
    changed: bool
    snapshots: list[Snapshot]
    backend: str | None
    reason: str | None  # why that backend
    status: str | None
    exit_code: int | None
    duration: float | None


@dataclass(frozen=True)
class Timeline:
    state: State  # an archived one has no steps until it is woken
    running: list[Moment]
    items: list[Moment]
    head: int  # the `after` that gives only what has come since
    next: int | None  # the `before` of the next page
    head_id: str | None
    after_id: str | None  # if it is not the `head_id` that came with that `head`, this is another history: start again
    snapshots_mark: str  # it changes when a snapshot is taken or deleted, which is no step


@dataclass(frozen=True)
class Told:
    step: Moment
    notices: list[str]
    stdout: str
    stderr: str
    truncated: bool
    value_json: str | None  # as text, since JavaScript would round a large number
    is_value_cut: bool


@dataclass(frozen=True)
class FileDiff:
    path: str
    kind: Literal["added", "modified", "removed"]
    is_directory: bool
    diff: str | None  # None if it did not fit in this page: ask for it alone. Empty if there is nothing to show
    is_cut: bool


@dataclass(frozen=True)
class Diffs:
    items: list[FileDiff]
    total: int
    next: int | None  # the `start` of the next page


@router.get("/timeline", response_model=Timeline)
async def get_timeline(
    visit: Visiting, before: Revision = None, after: Revision = None, limit: Annotated[int, Query(ge=1, le=1000)] = 50
) -> Response:
    """It wakes no workspace, and so keeps none from sleeping or expiring."""
    service = visit.service
    await service.residents.unbarred(visit.name)
    state = state_of(service, visit.name)

    def read() -> Response:
        with service.layout.inspected(visit.name) as store:
            if isinstance(store, Marker):
                return reply(Timeline("archived", [], [], 0, None, None, None, ""))
            running = _running(store)  # first, so that a run which ends meanwhile is not missed
            head, mark = store.steps.head(), store.snapshots.mark()
            records = store.steps.between(after or 0, min(before or head + 1, head + 1), limit + 1)
            ended, following = {each.id for each in records}, records[-2].revision if len(records) > limit else None
            going = [each for each in running if each.id not in ended]
            now: State = "working" if any(each.status == "running" for each in going) else state
            ids = store.steps.id_at(head), store.steps.id_at(after or 0)
            return reply(Timeline(now, going, _moments(store, records[:limit]), head, following, *ids, mark))

    return await visit.work(read)


@router.get("/timeline/{id}", response_model=Told)
async def get_step(visit: Visiting, id: str) -> Response:
    """Its output is the 8 KiB of each stream that history keeps, with U+FFFD for what is not UTF-8."""

    def read(ws: Hosted) -> Response:
        store = ws._ledger.store
        record_lost_runs(ws._ledger)
        if going := [each for each in _running(store) if each.id == id]:
            return reply(Told(going[0], [], "", "", False, None, False))
        record = _records(store, id)[-1]
        stdout, stderr = (data.decode(errors="replace") for data in (record.stdout, record.stderr))
        [step], detail = _moments(store, [record]), record.detail
        value = json.dumps(detail["value"], indent=2, ensure_ascii=False) if "value" in detail else ""
        shown = value[:_LONGEST_DIFF] or None, len(value) > _LONGEST_DIFF
        return reply(Told(step, detail.get("notices", []), stdout, stderr, detail.get("truncated", False), *shown))

    return await visit.do("read", read)


@router.get("/timeline/{id}/diff", response_model=Diffs)
async def get_diffs(
    visit: Visiting,
    id: str,
    start: Annotated[int, Query(ge=0)] = 0,
    limit: Annotated[int, Query(ge=1, le=_CHANGES_A_PAGE)] = _CHANGES_A_PAGE,
) -> Response:
    """One for each path that the step changed, unless it is hidden. The audit records each file compared as read."""

    def read(ws: Hosted) -> Response:
        store, room, items = ws._ledger.store, _BYTES_COMPARED, []
        ws._ledger.authority.refresh()
        with store.pin():
            records = _records(store, id)
            deltas = _changes(ws, records)
            for delta in deltas[start : start + limit]:
                size, diff = sum(node.size for node in (delta.before, delta.after) if node), None
                if size <= room or limit == 1:
                    room -= size
                    diff = ws.history._patch([delta], records[0].revision - 1, records[-1].revision, binary=False)
                items.append(_file_diff(delta, diff))
        return reply(Diffs(items, len(deltas), start + limit if start + limit < len(deltas) else None))

    return await visit.do("read", read)


def _changes(ws: Hosted, records: list[StepRecord]) -> list[Delta]:
    rules, last = ws._ledger.authority.rules, records[-1].revision
    if (kept := _last_large.get(ws)) and kept[0] == last and kept[1] is rules:
        return kept[2]
    deltas = [delta for delta in ws._ledger.store.deltas_of(records) if delta.kind]
    deltas = ws.history._unhidden(deltas, records[0].revision - 1, last)
    if len(deltas) > _CHANGES_A_PAGE:
        _last_large[ws] = last, rules, deltas
    return deltas


def _file_diff(delta: Delta, diff: str | None) -> FileDiff:
    assert delta.kind
    is_directory = all(node.is_dir for node in (delta.before, delta.after) if node)
    is_cut = len(diff or "") > _LONGEST_DIFF
    return FileDiff(to_text(delta.path), delta.kind, is_directory, diff and diff[:_LONGEST_DIFF], is_cut)


def _records(store: Store, id: str) -> list[StepRecord]:
    if not (records := store.steps.with_id(id)):
        raise NotFoundError(f"There is no step {id!r:.80}, or it is past retention.")
    return records


def _running(store: Store) -> list[Moment]:
    """Newest first. One whose process has died is `lost`, though it has no step until the workspace is next opened."""
    lost = {run.id for run in store.running.orphans()}
    return [
        Moment(
            *(run.id, run.at, run.actor, "run", to_text(run.target), None, False, False, []),
            *(run.backend, None, "lost" if run.id in lost else "running", None, None),
        )
        for run in reversed(store.running.all())
    ]


def _undone(store: Store, record: StepRecord) -> tuple[str | None, bool]:
    """The step at the end of a chain of undos, and whether the chain puts it back."""
    for undos in range(_MOST_UNDOS_FOLLOWED):
        if record.op != "undo" or not (found := store.steps.with_id(to_text(record.target))):
            break
        if (record := found[-1]).op != "undo":
            return f"{record.op} {to_text(record.target)}", undos % 2 == 1
    return None, False


def _moments(store: Store, records: list[StepRecord]) -> list[Moment]:
    snapshots: dict[int, list[Snapshot]] = {}
    for each in store.snapshots.between(records[-1].revision, records[0].revision) if records else ():
        snapshots.setdefault(each.revision, []).append(Snapshot(each.id, each.label, each.at))
    return [
        Moment(
            *(record.id, record.at, record.actor, record.op, to_text(record.target), *_undone(store, record)),
            record.changed or (record.op == "run" and store.steps.has_changed(record.id)),
            snapshots.get(record.revision, []),
            *map(record.detail.get, ("backend", "reason", "status", "exit_code", "duration")),
        )
        for record in records
    ]
