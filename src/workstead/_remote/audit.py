"""`ws.audit`, on a server."""

import math
import queue
import threading
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

from workstead._audit.api import Audit
from workstead._audit.events import Outcome
from workstead._audit.record import AuditRecord
from workstead._remote.forwarding import Part, check_as_locally, forwarding
from workstead._wire.values import decode

_GLANCE_SECONDS = 0.1


@forwarding("audit")
class RemoteAudit(Part, Audit):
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
        check_as_locally(Audit, "_follow", stop, after, since, op, outcome, run, timeout)
        if after is None:  # "now" is when this was called, and not when it is first read or reconnects
            after = next((record.seq for record in self.records(limit=1)), 0)
        filters = {"after": after, "since": since, "op": op, "outcome": outcome, "run": run}
        return self._as_they_come(filters, math.inf if timeout is None else timeout, stop)

    def _as_they_come(self, filters: dict[str, Any], timeout: float, stop: threading.Event) -> Iterator[AuditRecord]:
        arrivals, has_left = queue.Queue[Any](1000), threading.Event()
        threading.Thread(target=self._listen, args=(dict(filters), arrivals, has_left), daemon=True).start()
        try:
            give_up = time.monotonic() + timeout
            while not stop.is_set():
                is_last_turn = (is_closed := self._link.closed) or time.monotonic() >= give_up
                # A stream that is slow to start must not pass for a quiet log.
                rest = self._link.paged("/audit", even_if_closed=True, **filters)
                for data in rest if is_last_turn else _arrived(arrivals):
                    if data["seq"] > filters["after"]:
                        filters["after"] = data["seq"]
                        yield decode(AuditRecord, data)
                        give_up = time.monotonic() + timeout
                if is_last_turn and (is_closed or time.monotonic() >= give_up):
                    return
        finally:
            has_left.set()

    def _listen(self, filters: dict[str, Any], arrivals: "queue.Queue[Any]", has_left: threading.Event) -> None:
        def hand_over(news: object) -> None:
            while not has_left.is_set():
                with suppress(queue.Full):
                    arrivals.put(news, timeout=_GLANCE_SECONDS)
                    return

        try:
            with closing(self._link.events("/audit/events", filters)) as events:
                for event in events:
                    if has_left.is_set():
                        return
                    if event:
                        hand_over(event.data)
        except Exception as error:
            if not self._link.closed:
                hand_over(error)


def _arrived(arrivals: "queue.Queue[Any]") -> list[Any]:
    try:
        news = arrivals.get(timeout=_GLANCE_SECONDS)
    except queue.Empty:
        return []
    if isinstance(news, Exception):
        raise news
    return [news]
