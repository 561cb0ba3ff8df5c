"""Slow calls of one run, made on other threads while its script goes on."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Mapping
from contextvars import copy_context
from typing import Any

from workstead._errors import Error
from workstead._worker.javascript import wire
from workstead._worker.javascript.wire import Packet
from workstead.backends._line import Line

MOST_AT_ONCE = 64
_MOST_HELD = 256 << 20  # the arguments of unanswered calls lie in the application's memory


class Background:
    """Only the job's thread uses this. A call is under way until its answer is taken, which bounds their memory."""

    def __init__(self, line: Line, handlers: Mapping[str, Callable[..., Any]]) -> None:
        self._handlers = handlers
        self._line = line
        self._waiting: deque[tuple[int, Packet]] = deque()
        self._answers: queue.SimpleQueue[tuple[Packet, int] | BaseException | None] = queue.SimpleQueue()
        self._under_way = 0
        self._held = 0
        self._last_ticket = 0
        line.on_stop = self._and_wake(line.on_stop)

    def close(self) -> None:
        """Calls under way are left to finish unheard. They have no way to the files."""
        self._waiting.clear()

    def start(self, call: Packet) -> Packet:
        """Replies with the ticket that the call's answer will carry."""
        if self._held + _size(call) > _MOST_HELD:
            problem = f"Calls that are not yet answered may hold {_MOST_HELD >> 20} MiB of arguments. Await some first."
            return wire.pack({"message": problem}, None)
        self._held += _size(call)
        self._last_ticket += 1
        self._waiting.append((self._last_ticket, call))
        self._start_next()
        return wire.pack(None, self._last_ticket)

    def next_answer(self, seconds: float | None) -> Packet | None:
        self._line.check_alive()
        try:
            answer = self._answers.get(timeout=seconds)
        except queue.Empty:
            return None
        self._line.check_alive()
        if isinstance(answer, BaseException):
            raise answer
        assert answer is not None  # None only wakes a run that was stopped
        packet, size = answer
        self._held -= size
        self._under_way -= 1
        self._start_next()
        return packet

    def _start_next(self) -> None:
        if self._waiting and self._under_way < MOST_AT_ONCE:
            self._under_way += 1
            arguments = (self._settle, *self._waiting.popleft())
            threading.Thread(target=copy_context().run, args=arguments, name="workstead-callback", daemon=True).start()

    def _settle(self, ticket: int, call: Packet) -> None:
        try:
            self._answers.put((wire.answer(self._handlers, call, ticket, (Error,)), _size(call)))
        except BaseException as error:
            self._answers.put(error)

    def _and_wake(self, on_stop: Callable[[], None]) -> Callable[[], None]:
        def both() -> None:
            on_stop()
            self._answers.put(None)

        return both


def _size(packet: Packet) -> int:
    return len(packet[0]) + sum(map(len, packet[1]))
