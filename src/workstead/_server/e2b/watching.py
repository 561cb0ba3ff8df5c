"""What has changed in a folder, as E2B's events. History is the journal, so a watcher costs nothing between looks."""

import math
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from workstead._fs.paths import SCRATCH, is_within
from workstead._fs.view import View
from workstead._server.e2b.entries import beneath, entry_of, folder_at
from workstead._server.e2b.failures import E2bError
from workstead._server.e2b.paths import shown
from workstead._server.hosted import Hosted
from workstead._store import Delta, Node

Event = tuple[str, bytes, Node | None]  # its type, a relative path, and what is there afterwards


class Watcher:
    def __init__(self, ws: Hosted, path: bytes, *, recursive: bool, with_entries: bool) -> None:
        ws.history.checkpoint()
        view = ws._ledger.reading()
        self._path = path
        self._real = folder_at(view, path).path
        self._depth = math.inf if recursive else 1
        self._with_entries = with_entries
        self._revision = view.stage.base.revision
        self._listing = self._list(view) if is_within(self._real, SCRATCH) else None  # /tmp is not in history
        self._lock = threading.Lock()

    def news(self, ws: Hosted) -> list[dict[str, Any]]:
        with self._lock:
            ws.history.checkpoint()
            view = ws._ledger.reading()
            found = self._from_history(ws, view) if self._listing is None else self._from_listings(view, self._listing)
            return [self._described(view, *event) for event in found]

    def _from_history(self, ws: Hosted, view: View) -> list[Event]:
        store, head, events = ws._ledger.store, view.stage.base.revision, list[Event]()
        with store.pin():
            if self._revision < store.horizon:
                raise E2bError(412, "The changes since the last look are past retention. Watch the folder afresh.")
            for step in reversed(store.steps.before(head + 1, head - self._revision, changed_only=True)):
                if step.revision > self._revision:
                    deltas = self._seen_here(ws, step.revision)
                    events += _events_of(deltas, is_upload=step.op == "write")
        self._revision = head
        return events

    def _seen_here(self, ws: Hosted, revision: int) -> list[Delta]:
        store, rules, found = ws._ledger.store, ws._ledger.authority.rules, []
        for delta in store.deltas(revision - 1, revision):
            name = delta.path[len(self._real) + 1 :]
            if is_within(delta.path, self._real) and name and name.count(b"/") < self._depth:
                tree = store.tree(revision - (delta.after is None)) if rules.hidden else None
                if not (tree and rules.hides(delta.path, delta.after or delta.before, tree)):
                    found.append(delta._replace(path=name))
        return found

    def _from_listings(self, view: View, before: dict[bytes, Node]) -> list[Event]:
        after = self._listing = self._list(view)
        deltas = [Delta(name, before.get(name), after.get(name)) for name in sorted(before.keys() | after.keys())]
        return list(_events_of(deltas, is_upload=False))

    def _list(self, view: View) -> dict[bytes, Node]:
        with suppress(FileNotFoundError, NotADirectoryError):
            return {
                name: node._replace(content=b"") for name, node in beneath(view, view.locate(self._real), self._depth)
            }
        return {}

    def _described(self, view: View, kind: str, name: bytes, node: Node | None) -> dict[str, Any]:
        event: dict[str, Any] = {"name": shown(name), "type": f"EVENT_TYPE_{kind}"}
        if self._with_entries and node:
            event["entry"] = entry_of(view, self._path + b"/" + name, node)
        return event


def _events_of(deltas: list[Delta], *, is_upload: bool) -> Iterator[Event]:
    """As inotify tells them: a rename is `RENAME` of the old name and `CREATE` of the new, and nothing below it."""
    old = {delta.before.ino: delta.before for delta in deltas if delta.before and not delta.after}
    moved = {delta.after.ino for delta in deltas if delta.after and _is_same(old.get(delta.after.ino), delta.after)}
    carried = {
        (name, node is before)
        for name, before, after in deltas
        for node in (before, after)
        if node and node.is_dir and node.ino in moved
    }
    for name, before, after in reversed(deltas):
        if before and not after and (name.rpartition(b"/")[0], True) not in carried:
            yield "RENAME" if before.ino in moved else "REMOVE", name, None
    for name, before, after in deltas:
        if after is None or (after.ino in moved and (name.rpartition(b"/")[0], False) in carried):
            continue
        if before is None or after.ino in moved or (before.mode ^ after.mode) >> 12:
            yield "CREATE", name, after
            if after.is_file and is_upload:  # E2B gives it its owner next
                yield "CHMOD", name, after
            if after.is_file and after.size and after.ino not in moved:
                yield "WRITE", name, after
            continue
        if not after.is_dir and not _is_same(before, after):
            yield "WRITE", name, after
        if before.mode != after.mode:
            yield "CHMOD", name, after


def _is_same(before: Node | None, after: Node) -> bool:
    """In content. An inode's number alone would not do, since /tmp uses them again."""
    if before is None or before.is_dir != after.is_dir:
        return False
    return after.is_dir or (before.size, before.mtime_ns, before.content) == (after.size, after.mtime_ns, after.content)
