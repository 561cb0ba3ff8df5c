"""Takes audit entries and meter readings as they happen."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from workstead._store import Store

Outcome = Literal["ok", "denied", "error"]
Sink = Callable[[Any], object]


class Entry(NamedTuple):
    """One audit record for each target."""

    op: str
    targets: Sequence[str | bytes]
    outcome: Outcome = "ok"
    detail: str | None = None


class Recorder:
    def __init__(self, store: Store, home: Path, name: str, actor: str | None, sinks: Sequence[Sink]) -> None:
        self.meters: set[Callable[[], None]] = set()  # each counts what something still at work has used so far

    def note(
        self, op: str, target: str | bytes, outcome: Outcome = "ok", run: str | None = None, detail: str | None = None
    ) -> None:
        """Held in memory for a moment, so it costs next to nothing. For reads."""

    def record(
        self, op: str, target: str | bytes, outcome: Outcome = "ok", run: str | None = None, detail: str | None = None
    ) -> None:
        """In the outbox when this returns, so it survives `kill -9`. For denials, requests and changes of the rules.

        Inside a transaction, which may yet be rolled back, or on a full disk, it is held as `note` holds it.
        """

    def enclose(
        self, entries: Iterable[Entry], step: str, run: str | None, actor: str | None, counted: str | None = None
    ) -> None:
        """Call inside a step's transaction: these commit with it or not at all. It adds 1 to the counter `counted`."""

    def count(self, key: str, amount: float = 1) -> None:
        """Add to a counter."""

    def time(self, key: str, seconds: float) -> None:
        """Add to a histogram."""

    def close(self) -> None:
        """Drain what is left."""
