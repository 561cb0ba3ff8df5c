"""Takes audit entries and meter readings as they happen."""

import itertools
import math
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from workstead._audit import totals
from workstead._audit.drain import drain
from workstead._audit.events import ALERT, TARGET_CHARACTERS, encoded
from workstead._audit.events import Outcome as Outcome
from workstead._audit.log import Log
from workstead._audit.warn import warn
from workstead._errors import Error
from workstead._host.timers import Timer
from workstead._store import Store
from workstead._store.outbox import Counters, Outbox

if TYPE_CHECKING:
    from workstead._audit.delivery import Delivery

Sink = Callable[[Any], object]

DRAIN_SECONDS = 0.5
METER_SECONDS = 5.0  # how much of a live container's time a crash can leave uncounted
BUCKETS_PER_DOUBLING = 8
_SAME_MOMENT = 0.05  # like notes this close together share a line, and its time
_HELD_BEFORE_SAVING = 4096
_MOST_HELD = 50_000
_LINES_PER_ROW = 32


class Entry(NamedTuple):
    """One audit record for each target."""

    op: str
    targets: Sequence[str | bytes]
    outcome: Outcome = "ok"
    detail: str | None = None


class _Held(NamedTuple):
    at: float
    kind: tuple[str | None, None, str, str, str | None]  # run, step, op, outcome, detail
    targets: list[str | bytes]


class _Meters(set[Callable[[], None]]):
    """Each counts what something still at work has used so far. Every drain reads them, so adding asks for one."""

    def __init__(self, added: Callable[[], None]) -> None:
        self._added = added

    def add(self, meter: Callable[[], None]) -> None:
        super().add(meter)
        self._added()


class Recorder:
    """Only `enclose` can raise, and then its step fails with it."""

    def __init__(self, store: Store, home: Path, name: str, actor: str | None, sinks: Sequence[Sink]) -> None:
        self.meters = _Meters(self._schedule)
        self.store = store
        self.log = Log(home, name)
        self.closed = False
        self.facade: object = None  # only held: a due drain then keeps a dropped workspace, and so its store, open
        self._actor = actor
        self._outbox = Outbox(store.database)
        self._opened = time.time()
        self._failing = False
        self._deliveries: list[Delivery]
        self._start_afresh()
        if sinks:
            from workstead._audit import delivery

            end = self.log.end()
            self._deliveries = [delivery.Delivery(self.log, sink, end) for sink in sinks]
        _recorders.add(self)
        self._schedule()  # for what a crash left in the outbox

    def _start_afresh(self) -> None:
        """Also in a forked child: what is held, the locks and the sinks are the parent's."""
        self._lock = threading.RLock()
        self._draining = threading.RLock()
        self._batches = map(f"{os.urandom(6).hex()}-{{:x}}".format, itertools.count())
        self._held: list[_Held] = []
        self._growing: _Held | None = None
        self._held_targets = 0
        self._dropped = 0
        self._counts: dict[str, float] = {}
        self._timer: Timer | None = None
        self._meter_timer: Timer | None = None
        self._deliveries = []

    def note(
        self, op: str, target: str | bytes, outcome: Outcome = "ok", run: str | None = None, detail: str | None = None
    ) -> None:
        """Held in memory for a moment, so it costs next to nothing. For reads."""
        kind, now, target = (run, None, op, outcome, detail), time.time(), target[: 4 * TARGET_CHARACTERS + 1]
        with self._lock:
            last = self._growing
            if self._held_targets >= _MOST_HELD:
                self._dropped += 1
            elif last is not None and last.kind == kind and 0 <= now - last.at < _SAME_MOMENT:
                last.targets.append(target)
            else:
                self._growing = _Held(now, kind, [target])
                self._held.append(self._growing)
            self._held_targets += 1
        if self._held_targets % _HELD_BEFORE_SAVING == 0:
            self._try_to_save()
        if self._timer is None:
            self._schedule()

    def record(
        self, op: str, target: str | bytes, outcome: Outcome = "ok", run: str | None = None, detail: str | None = None
    ) -> None:
        """In the outbox when this returns, so it survives `kill -9`. For denials, requests and changes of the rules.

        Inside a transaction, which may yet be rolled back, or on a full disk, it is held as `note` holds it.
        """
        self.note(op, target, outcome, run, detail)
        self._try_to_save(unhurried=run is not None)  # in a fleet, a run's records go with its step

    def enclose(
        self, entries: Iterable[Entry], step: str | None, run: str | None, actor: str | None, counted: str | None = None
    ) -> None:
        """Call inside a step's transaction: these commit with it or not at all. It adds 1 to the counter `counted`."""
        now = time.time()
        lines: list[str] = []
        for op, targets, outcome, detail in entries:
            lines += encoded(now, actor, run, step, op, outcome, detail, targets)
        self._post(lines, counted)
        self._growing = None  # what is read next comes after this
        if self._timer is None:
            self._schedule()

    def count(self, key: str, amount: float = 1) -> None:
        """Add to a counter."""
        if amount:
            totals.count(key, amount)
            with self._lock:
                self._counts[key] = self._counts.get(key, 0) + amount
            if self._timer is None:
                self._schedule()

    def time(self, key: str, seconds: float) -> None:
        """Add to a histogram."""
        totals.time(key, seconds)
        self.count(f"time.{key}.{round(math.log2(max(seconds, 1e-6)) * BUCKETS_PER_DOUBLING)}")

    def drain(self) -> None:
        """Bring the log and the counters up to date. Inside a transaction that has to wait."""
        if self.closed or self.store.database.in_transaction:
            return
        self._read_meters()
        with self._draining:
            if self.closed:
                return
            self._cancel_timer()
            try:
                try:
                    self._save(unhurried=bool(self._held or self._outbox.last()))  # or no commit follows this one
                finally:
                    drain(self.store, self.log)
                self._failing = False
            except (OSError, Error) as error:
                if not self._failing:
                    why = error.strerror if isinstance(error, OSError) else error
                    warn(f"The audit log and meters of {self.log.name} are behind, and will catch up later: {why}")
                self._failing = True
            for delivery in self._deliveries:
                delivery.wake()

    def close(self) -> None:
        """Drain what is left."""
        self.drain()
        with self._draining, self._lock:
            self.closed, self.facade = True, None
            self._cancel_timer()
            if self._meter_timer is not None:
                self._meter_timer.cancel()
        for delivery in self._deliveries:
            delivery.finish()

    def _schedule(self) -> None:
        with self._lock, suppress(RuntimeError):  # no thread can start
            if self._timer is None and not self.closed:
                self._timer = Timer(DRAIN_SECONDS, self.drain)

    def _cancel_timer(self) -> None:
        with self._lock:
            timer, self._timer = self._timer, None
        if timer is not None:
            timer.cancel()

    def _read_meters(self) -> None:
        for meter in list(self.meters):
            with suppress(OSError, Error):
                meter()
        with self._lock, suppress(RuntimeError):
            if self._meter_timer is not None:
                self._meter_timer.cancel()
            if self.meters and not self.closed:
                self._meter_timer = Timer(METER_SECONDS, self.drain)

    def _try_to_save(self, *, unhurried: bool = True) -> None:
        with suppress(OSError, Error):
            if not self.store.database.in_transaction:
                self._save(unhurried=unhurried)

    def _save(self, *, unhurried: bool) -> None:
        """Move what is held to the database. It is taken inside the transaction, so a second caller waits for it."""
        if not self._held and not self._counts:
            return
        held: list[_Held] = []
        counts: dict[str, float] = {}
        try:
            with self.store.database.transaction(durable=False, unhurried=unhurried):
                with self._lock:
                    held, counts = self._take()
                self._post([line for at, kind, targets in held for line in encoded(at, self._actor, *kind, targets)])
                if counts:
                    (counters := Counters(self.store.database)).add(counts)
                    counters.keep_least("since", self._opened)
        except (OSError, Error):
            with self._lock:
                self._held[:0] = held
                self._held_targets += sum(len(each.targets) for each in held)
                for key, amount in counts.items():
                    self._counts[key] = self._counts.get(key, 0) + amount
            raise

    def _take(self) -> tuple[list[_Held], dict[str, float]]:
        if self._dropped:
            detail = f"{self._dropped} records were lost, because they could not be saved."
            self._held.append(_Held(time.time(), (None, None, ALERT, "ok", detail), [self.log.name]))
        taken = self._held, self._counts
        self._held, self._counts, self._growing, self._held_targets, self._dropped = [], {}, None, 0, 0
        return taken

    def _post(self, lines: list[str], counted: str | None = None) -> None:
        if len(lines) == 1:  # nearly every command
            self._outbox.add(next(self._batches), f"{counted or ''}\n{lines[0]}")
            return
        for start in range(0, len(lines) or bool(counted), _LINES_PER_ROW):
            self._outbox.add(next(self._batches), "\n".join([counted or "", *lines[start : start + _LINES_PER_ROW]]))
            counted = None


_recorders: "weakref.WeakSet[Recorder]" = weakref.WeakSet()


def _after_fork() -> None:
    for recorder in _recorders:
        recorder._start_afresh()
        recorder.meters.clear()


os.register_at_fork(after_in_child=_after_fork)
