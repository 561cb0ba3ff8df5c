"""Moves records from a workspace's outbox to the home's log, exactly once.

1. Append them to the log, and sync it.
2. In one transaction, delete their rows, add to the counters, and move the database's anchor.
3. Move the head file's anchor.

If step 2 is lost, the rows come back together with the old anchor, and their lines are found in the log past it.
"""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from typing import Any

from workstead._audit import totals
from workstead._audit.alerts import Watch
from workstead._audit.appender import Appender, locked
from workstead._audit.events import alert, all_decoded, encoded
from workstead._audit.log import Anchor, Log
from workstead._audit.warn import warn
from workstead._errors import Error
from workstead._store import Store
from workstead._store.outbox import Counters, Outbox

Page = list[tuple[str, str]]


def drain(store: Store, log: Log) -> None:
    """Never call this inside a transaction: the log's lock comes before the database's."""
    outbox = Outbox(store.database)
    if not outbox.last():
        return
    with locked(log) as head:
        if not (last := outbox.last()):
            return
        state = outbox.state()
        appender, watch, counts = _append(log, head, state, outbox.pages(last))
        # Until the database has an anchor of its own, the head file's stands in, and must not get ahead of it.
        with store.exclusive(durable=not state):
            outbox.settle(last, {"anchor": appender.end, "alerts": watch.state()})
            Counters(store.database).add(counts)
        for key, amount in counts.items():
            totals.count(key, amount)
        appender.move_head()


def settled(state: Mapping[str, Any]) -> Anchor | None:
    return Anchor(*state["anchor"]) if state else None


def unsettled(store: Store) -> tuple[Mapping[str, Any], list[Page]]:
    """What the last drain left, and the records since."""
    outbox = Outbox(store.database)
    return outbox.state(), list(outbox.pages(outbox.last()))


def record_deletion(
    log: Log, read: Callable[[], tuple[Mapping[str, Any], list[Page]]], delete: Callable[[], None], reason: str | None
) -> None:
    """Call `delete`, which takes the place of step 2. Neither a full disk nor a damaged database prevents it.

    `read` gives what `unsettled` does.
    """
    state: Mapping[str, Any] = {}
    pages: list[Page] = []
    try:
        state, pages = read()
    except (OSError, Error):
        reason = f"{reason or ''} Its database could not be read, so records just before this may be missing.".lstrip()
    pages.append(_deletion(log, "ok", reason))
    with ExitStack() as stack:
        appender = None
        with suppress(OSError):
            appender, _, _ = _append(log, stack.enter_context(locked(log)), state, pages)
        try:
            delete()
        except OSError as error:
            with suppress(OSError):
                if appender:
                    appender.append(_lines(_deletion(log, "error", error.strerror), Watch({}), Counter()))
            raise
        try:
            if not appender:  # there may be room now
                stack.close()
                appender, _, _ = _append(log, stack.enter_context(locked(log)), state, pages)
            appender.move_head(durable=True)
        except OSError as error:
            warn(f"{log.name} is deleted, but its audit log may lack that and its last records: {error.strerror}")


def _deletion(log: Log, outcome: str, detail: str | None) -> Page:
    event = encoded(time.time(), None, None, None, "delete_workspace", outcome, detail, [log.name])[0]
    return [(os.urandom(6).hex(), f"\n{event}")]


def _append(
    log: Log, head: int, state: Mapping[str, Any], pages: Iterable[Page]
) -> tuple[Appender, Watch, Counter[str]]:
    appender, watch, counts = Appender(log, head, settled(state)), Watch(state.get("alerts", {})), Counter[str]()
    for page in pages:
        appender.append(_lines(page, watch, counts))
    appender.sync()
    return appender, watch, counts


def _lines(page: Page, watch: Watch, counts: Counter[str]) -> Iterator[tuple[str, str, int]]:
    """A body's first line names a counter to add 1 to, or is empty. Each further line is an event."""
    keys: list[str] = []
    texts: list[str] = []
    for batch, body in page:
        counted, *lines = body.split("\n")
        if counted:
            counts[counted] += 1
        for index, text in enumerate(lines):
            keys.append(f"{batch}.{index}")
            texts.append(text)
    found = zip(all_decoded(texts), keys, texts, strict=True)
    for event, key, text in sorted(found, key=lambda each: each[0]["at"] if each[0] else 0):
        if event is None:
            yield key, alert(time.time(), None, None, text, "A record was damaged in the outbox."), 1
            continue
        yield key, text, len(event["targets"])
        if event["outcome"] == "denied":
            counts["denials"] += len(event["targets"])
        for index, (target, detail) in enumerate(watch.see(event)):
            yield f"{key}.{index}", alert(event["at"], event["actor"], event["run"], target, detail), 1
