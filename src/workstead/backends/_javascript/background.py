"""Slow calls of one run, made on other threads while its script goes on."""

import queue
import threading
from collections import deque
from collections.abc import Callable
from contextvars import copy_context

from workstead._worker.javascript.wire import Packet
from workstead.backends._line import Line

MOST_AT_ONCE = 64


class Background:
    """Only the job's thread uses this. A call is under way until its answer is taken, which bounds their memory."""

    def __init__(self, line: Line) -> None:
        self._line = line
        self._waiting: deque[tuple[int, Callable[[int], Packet]]] = deque()
        self._answers: queue.SimpleQueue[Packet | BaseException | None] = queue.SimpleQueue()
        self._under_way = 0
        self._last_ticket = 0
        line.on_stop = self._and_wake(line.on_stop)

    def close(self) -> None:
        """Calls under way are left to finish unheard. They have no way to the files."""
        self._waiting.clear()

    def start(self, call: Callable[[int], Packet]) -> int:
        """Returns the ticket that the call is given, and that its answer carries."""
        self._last_ticket += 1
        self._waiting.append((self._last_ticket, call))
        self._start_next()
        return self._last_ticket

    def next_answer(self, seconds: float | None) -> Packet | None:
        self._line.check_alive()
        try:
            answer = self._answers.get(timeout=seconds)
        except queue.Empty:
            return None
        self._line.check_alive()
        if isinstance(answer, BaseException):
            raise answer
        self._under_way -= 1
        self._start_next()
        return answer

    def _start_next(self) -> None:
        if self._waiting and self._under_way < MOST_AT_ONCE:
            self._under_way += 1
            arguments = (self._settle, *self._waiting.popleft())
            threading.Thread(target=copy_context().run, args=arguments, name="workstead-callback", daemon=True).start()

    def _settle(self, ticket: int, call: Callable[[int], Packet]) -> None:
        try:
            self._answers.put(call(ticket))
        except BaseException as error:
            self._answers.put(error)

    def _and_wake(self, on_stop: Callable[[], None]) -> Callable[[], None]:
        def both() -> None:
            on_stop()
            self._answers.put(None)

        return both
