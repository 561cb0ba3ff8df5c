"""`ws.audit`, and `Home.audit(name)`."""

import itertools
import json
import math
import re
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Self, get_args

from workstead._audit.drain import settled
from workstead._audit.events import ALERT, Event, Outcome
from workstead._audit.log import Anchor, Log
from workstead._audit.record import AuditRecord, Cursor, event_of, records_of
from workstead._audit.recorder import Recorder
from workstead._audit.verify import Verification, verify
from workstead._errors import InvalidArgumentError
from workstead._store.outbox import Outbox

_POLL_SECONDS = 0.1

Visit = Callable[[], AbstractContextManager[Recorder | Anchor | None]]


class Audit:
    """What was done in a workspace, by every process, since its name was first used.

    for record in ws.audit.records(outcome="denied"):
        print(record.op, record.target, record.detail)
    """

    def __init__(self, recorder: Recorder) -> None:
        self._log = recorder.log
        self._visit: Visit = lambda: nullcontext(recorder)
        self._is_closed: Callable[[], bool] = lambda: recorder.closed

    @classmethod
    def _from_outside(cls, log: Log, visit: Visit) -> Self:
        """`visit` gives the workspace's recorder for a moment, its anchor if it is archived, or None if it is gone."""
        self = cls.__new__(cls)
        self._log, self._visit, self._is_closed = log, visit, lambda: False
        return self

    def records(
        self,
        *,
        since: float | None = None,
        op: str | None = None,
        outcome: Outcome | None = None,
        run: str | None = None,
        limit: int | None = None,
    ) -> list[AuditRecord]:
        """Those that match, oldest first. `since` is in seconds since the epoch, and `limit` keeps the newest."""
        matches = _matcher(since, op, outcome, run)
        _require_number("limit", limit, int)
        if limit is not None:
            return list(itertools.islice(self._newest(None, since, op, outcome, run), min(limit, sys.maxsize)))[::-1]
        self._catch_up()
        return list(_expanded(filter(matches, Cursor(self._log, 0).events())))

    def alerts(self, *, since: float | None = None, limit: int | None = None) -> list[AuditRecord]:
        """The records whose `op` is `alert`. Their `detail` says what happened."""
        return self.records(since=since, op=ALERT, limit=limit)

    def follow(
        self,
        *,
        after: int | None = None,
        since: float | None = None,
        op: str | None = None,
        outcome: Outcome | None = None,
        run: str | None = None,
        timeout: float | None = None,
    ) -> Iterator[AuditRecord]:
        """Records as they come: from now on, or from the one after the `seq` given as `after`.

        It ends when the workspace is closed, or when none has come for `timeout` seconds.
        """
        return self._follow(threading.Event(), after, since, op, outcome, run, timeout)

    def verify(self, known: str | None = None) -> Verification:
        """Check that no record was edited, removed or moved. `known` is a `hash` that the log must still hold."""
        if known is not None:
            # A slip in copying it must not pass for tampering.
            if not (isinstance(known, str) and re.fullmatch(r"\s*[0-9a-fA-F]{64}\s*", known)):
                raise InvalidArgumentError(f"The hash of a record is 64 hexadecimal digits, not {known!r:.80}.")
            known = known.strip().lower()
        with self._visit() as found:
            if isinstance(found, Recorder):
                found.drain()
                found = settled(Outbox(found.store.database).state())
        return verify(self._log, found, known)

    def _newest(
        self,
        before: int | None,
        since: float | None,
        op: str | None,
        outcome: Outcome | None,
        run: str | None,
        *,
        skimming: bool = False,
    ) -> Iterator[AuditRecord]:
        """Backwards from the end, or from the record before the `seq` given.

        `skimming` does not parse the lines that cannot match, which is far quicker, and so warns of no damage in them.
        """
        matches, log = _matcher(since, op, outcome, run), self._log
        self._catch_up()
        lines = log.lines_backwards(log.end() if before is None else log.offset_past(before))
        for value in filter(None, (op, outcome, run) if skimming else ()):
            lines = filter(re.compile(re.escape(json.dumps(value).encode())).search, lines)
        events = filter(matches, filter(None, (event_of(log, line) for line in lines)))
        records = (record for event in events for record in reversed(list(records_of(event))))
        return (record for record in records if before is None or record.seq < before)

    def _catch_up(self) -> None:
        with self._visit() as found:
            if isinstance(found, Recorder):
                found.drain()

    def _follow(
        self,
        stop: threading.Event,
        after: int | None = None,
        since: float | None = None,
        op: str | None = None,
        outcome: Outcome | None = None,
        run: str | None = None,
        timeout: float | None = None,
    ) -> Iterator[AuditRecord]:
        """`follow`, for a caller that may have to end the wait from another thread."""
        _require_number("timeout", timeout, int, float)
        news = self._news(after, since, op, outcome, run)
        return self._following(news, math.inf if timeout is None else timeout, stop)

    def _news(
        self, after: int | None, since: float | None, op: str | None, outcome: Outcome | None, run: str | None
    ) -> Callable[[], Iterator[AuditRecord]]:
        """A function that gives the records which have come since it was last gone through."""
        matches = _matcher(since, op, outcome, run)
        _require_number("after", after, int)
        self._catch_up()
        cursor = Cursor(self._log, self._log.end() if after is None else self._log.offset_before(after))
        return lambda: (each for each in _expanded(filter(matches, cursor.events())) if each.seq > (after or 0))

    def _following(
        self, news: Callable[[], Iterator[AuditRecord]], timeout: float, stop: threading.Event
    ) -> Iterator[AuditRecord]:
        give_up = time.monotonic() + timeout
        while True:
            last_turn = self._is_closed() or time.monotonic() >= give_up
            for record in news():
                yield record
                give_up = time.monotonic() + timeout
            if last_turn and (self._is_closed() or time.monotonic() >= give_up):
                return
            if stop.wait(min(_POLL_SECONDS, timeout)):
                return


def _expanded(events: Iterable[Event]) -> Iterator[AuditRecord]:
    return itertools.chain.from_iterable(map(records_of, events))


def _matcher(since: float | None, op: str | None, outcome: str | None, run: str | None) -> Callable[[Event], bool]:
    _require_number("since", since, int, float)
    if outcome not in (None, *get_args(Outcome)):
        raise InvalidArgumentError(f"outcome is 'ok', 'denied' or 'error', not {outcome!r:.80}.")
    wanted = {key: value for key, value in {"op": op, "outcome": outcome, "run": run}.items() if value is not None}
    for key, value in wanted.items():
        if not isinstance(value, str):
            raise InvalidArgumentError(f"{key} is one string, not {value!r:.80}.")
    return lambda event: event["at"] >= (since or 0) and all(event[key] == value for key, value in wanted.items())


def _require_number(name: str, value: float | None, *kinds: type) -> None:
    if value is not None and not (isinstance(value, kinds) and value >= 0):
        kind = "number of seconds" if float in kinds else "whole number"
        raise InvalidArgumentError(f"{name} is a {kind} from 0, not {value!r:.80}.")
