"""Find the step that `undo` takes when it is given none."""

from collections.abc import Iterator
from typing import NamedTuple

from workstead._errors import NotFoundError
from workstead._fs.paths import to_text
from workstead._store import StepRecord, Store

_FIRST_PAGE, _LARGEST_PAGE = 4, 256


class _Search(NamedTuple):
    """It began at the revision `head`, and had met the undoing of `undone` when it found `id`, at `revision`."""

    head: int = 0
    revision: int = 0
    id: str = ""
    undone: frozenset[str] = frozenset()


class Undoable:
    """Remembers its last search, so that undoing again and again does not read every earlier undo each time."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._last = _Search()

    def latest(self) -> str:
        """The newest step that changed something and has not been undone, so that undoing again goes further back."""
        last, head, undone = self._last, self._store.steps.head(), set[str]()
        found = self._search(head, last.head, undone)
        if not found and undone <= {last.id}:  # nothing was redone, so what that search passed over is still no use
            undone |= last.undone
            found = self._search(last.revision, 0, undone)
        elif not found:
            found = self._search(last.head, 0, undone)
        if not found:
            raise NotFoundError("No step in history is left to undo. To go further back, restore a snapshot.")
        self._last = _Search(head, found.revision, found.id, frozenset(undone))
        return found.id

    def _search(self, newest: int, after: int, undone: set[str]) -> StepRecord | None:
        """Adds to `undone` on its way."""
        store = self._store
        for record in _newest_first(store, newest, after):
            if record.id in undone or record.op == "background":  # a server's log would always be the newest
                continue
            if record.op == "undo":  # even one that found nothing left to change
                undone.add(to_text(record.target))
            elif record.changed and any(delta.kind for delta in store.deltas_of(store.steps.with_id(record.id))):
                return record
        return None


def _newest_first(store: Store, newest: int, after: int) -> Iterator[StepRecord]:
    count = _FIRST_PAGE
    while newest > after and (records := store.steps.before(newest + 1, count)):
        yield from (record for record in records if record.revision > after)
        newest, count = records[-1].revision - 1, min(count * 4, _LARGEST_PAGE)
