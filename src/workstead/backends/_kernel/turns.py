"""One process's cells, in the order of their arrival. Between processes, the keeper gives the turns."""

import threading
from collections import deque

from workstead._runtime.job import Job
from workstead._runtime.signals import NOT_FATAL


class Turns:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._queue: deque[Job] = deque()

    def wait(self, job: Job) -> int | None:
        """None once it is the job's turn, which it must then `pass_on`. Or else the signal that stopped it first."""
        stopped_by: list[int] = []

        def on_signal(number: int) -> None:
            if number not in NOT_FATAL:
                with self._changed:
                    stopped_by.append(number)
                    self._changed.notify_all()

        with self._changed:
            self._queue.append(job)
        has_turn = False
        try:
            job.on_signal(on_signal)
            with self._changed:
                self._changed.wait_for(lambda: stopped_by or self._queue[0] is job)
            job.on_signal(None)
            has_turn = not stopped_by
        finally:
            if not has_turn:
                with self._changed:
                    self._queue.remove(job)
                    self._changed.notify_all()
        if has_turn:
            return None
        job.notice("This cell was stopped before its turn came, so none of it ran.")
        return stopped_by[0]

    def pass_on(self) -> None:
        with self._changed:
            self._queue.popleft()
            self._changed.notify_all()
