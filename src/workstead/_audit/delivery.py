"""Hands records to a sink. It reads them from the log, so a slow sink needs no queue and holds nothing up."""

import threading
import time
from collections.abc import Callable

from workstead._audit.log import Log
from workstead._audit.record import AuditRecord, Cursor, records_of
from workstead._audit.warn import warn

PATIENCE_SECONDS = 10.0  # on closing, for any one call of a sink


class Delivery:
    """It has a thread only while it is behind."""

    def __init__(self, log: Log, sink: Callable[[AuditRecord], object], offset: int) -> None:
        self._name = log.name
        self._sink = sink
        self._cursor = Cursor(log, offset)
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._behind = False
        self._failing = False
        self._abandoned = False
        self._progressed = 0.0

    def wake(self) -> None:
        with self._lock:
            self._behind = True
            if self._thread is not None:
                return
            self._progressed = time.monotonic()
            thread = threading.Thread(target=self._deliver, name="workstead-sink", daemon=True)
            try:
                thread.start()
                self._thread = thread
            except RuntimeError:  # out of threads, or the interpreter is ending; `finish` makes up for it
                pass

    def finish(self) -> None:
        if (thread := self._thread) is None:
            self._deliver()
        while thread and thread.is_alive() and thread is not threading.current_thread():
            if (left := self._progressed + PATIENCE_SECONDS - time.monotonic()) <= 0:
                self._abandoned = True
                warn(f"The audit sink {self._sink!r} of {self._name} does not return. The rest is only in the log.")
                return
            thread.join(left)

    def _deliver(self) -> None:
        while self._take_turn():
            try:
                for event in self._cursor.events():
                    for record in records_of(event):
                        if self._abandoned:
                            return
                        self._hand_over(record)
            except OSError as error:
                warn(f"The audit log of {self._name} could not be read for its sinks: {error.strerror}.")

    def _take_turn(self) -> bool:
        with self._lock:
            behind, self._behind = self._behind, False
            if not behind:
                self._thread = None
            return behind

    def _hand_over(self, record: AuditRecord) -> None:
        try:
            self._sink(record)
            self._failing = False
        except BaseException as error:
            if not self._failing:
                warn(f"The audit sink {self._sink!r} failed on record {record.seq} of {self._name}.", error)
            self._failing = True
        self._progressed = time.monotonic()
