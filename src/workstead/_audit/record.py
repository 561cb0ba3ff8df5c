"""Audit records as callers see them."""

from collections.abc import Iterator
from dataclasses import dataclass

from workstead._audit.events import Event, Outcome
from workstead._audit.log import Log, parsed
from workstead._audit.warn import warn


@dataclass(frozen=True, slots=True)
class AuditRecord:
    """One thing that was done to one target. `target` and `detail` may hold an agent's text."""

    seq: int  # counts from 1, with no gaps, across every workspace that has had this name
    at: float  # seconds since the epoch
    workspace: str
    actor: str | None
    run: str | None
    step: str | None
    op: str
    target: str
    outcome: Outcome
    detail: str | None
    hash: str  # of its line in the log and all before it; records that share a line share it


def event_of(log: Log, line: bytes) -> Event | None:
    if (event := parsed(line)) is None and line.endswith(b"\n") and not log.found_damaged:
        log.found_damaged = True
        warn(f"A line of the audit log of {log.name} cannot be read. Run: workstead audit {log.name} --verify")
    return event


def records_of(event: Event) -> Iterator[AuditRecord]:
    before = (event["at"], event["workspace"], event["actor"], event["run"], event["step"], event["op"])
    for seq, target in enumerate(event["targets"], event["seq"]):
        yield AuditRecord(seq, *before, target, event["outcome"], event["detail"], event["hash"])


class Cursor:
    """Reads on from where it last stopped."""

    def __init__(self, log: Log, offset: int) -> None:
        self._log = log
        self._offset = offset
        self._seq = 0
        self._last_line = next(log.lines_backwards(offset), b"")
        if event := parsed(self._last_line):
            self._seq = event["seq"]

    def events(self) -> Iterator[Event]:
        """Up to the log's present end."""
        log, seen = self._log, 0
        if self._last_line and next(log.lines(self._offset - len(self._last_line)), b"") != self._last_line:
            self._offset, self._last_line, seen = 0, b"", self._seq  # it was tampered with, so find the place again
        for line in log.lines(self._offset, log.end()):
            self._offset, self._last_line = self._offset + len(line), line
            if (event := event_of(log, line)) and event["seq"] > seen:
                self._seq = event["seq"]
                yield event
