"""Blocking work for the event loop. The standard executor's two futures and its locks cost as much as a small read."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

_T = TypeVar("_T")

_MOST_RESTING = 64
_PATIENCE_SECONDS = 0.01

_Task = tuple[Callable[[], Any], "asyncio.Future[Any]"]
_Inbox = SimpleQueue[_Task | None]


class Threads:
    """Made on demand. Only the event loop calls it."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._at_work = 0
        self._resting: list[_Inbox] = []  # the last to rest is the next to work, while its caches are warm
        self._waiting: deque[_Task] = deque()

    def run(self, work: Callable[[], _T]) -> "asyncio.Future[_T]":
        """Cancelling the future does not stop work that has begun."""
        future: asyncio.Future[_T] = asyncio.get_running_loop().create_future()
        if self._at_work >= self._most:
            self._waiting.append((work, future))
        else:
            (self._resting.pop() if self._resting else self._new_thread()).put((work, future))
            self._at_work += 1
        return future

    async def run_and_go_on(self, work: Callable[[], tuple[_T, Callable[[], None]]]) -> _T:
        """`work` gives its answer, and what its thread does next.

        The answer waits a moment for that to end too, so that short work wakes the loop only once.
        """
        loop, answers, is_overdue = asyncio.get_running_loop(), list[_T](), False

        def both() -> _T:
            answer, rest = work()
            answers.append(answer)
            if is_overdue:
                with suppress(RuntimeError):  # the loop has closed
                    loop.call_soon_threadsafe(stop_waiting)
            rest()
            return answer

        def stop_waiting() -> None:
            nonlocal is_overdue
            is_overdue = True
            if answers and not future.done():
                future.set_result(answers[0])

        future, timer = self.run(both), loop.call_later(_PATIENCE_SECONDS, stop_waiting)
        try:
            return await future
        finally:
            timer.cancel()

    async def finish(self) -> None:
        """Wait for all work, since these threads do not keep the process alive."""
        while self._at_work:
            await asyncio.sleep(0.005)

    def _new_thread(self) -> _Inbox:
        inbox = _Inbox()
        threading.Thread(target=self._serve, args=[inbox], name="workstead-server", daemon=True).start()
        return inbox

    def _serve(self, inbox: _Inbox) -> None:
        while self._do_next(inbox):  # a method of its own, so that nothing is held while it rests
            continue

    def _do_next(self, inbox: _Inbox) -> bool:
        if (task := inbox.get()) is None:
            return False
        (work, future), answer, failure = task, None, None
        try:
            answer = work()
        except BaseException as error:
            failure = RuntimeError("StopIteration") if isinstance(error, StopIteration) else error  # no future takes it
        with suppress(RuntimeError):  # the loop has closed
            future.get_loop().call_soon_threadsafe(self._take_back, inbox, future, answer, failure)
        del task, work, future, failure  # its traceback holds this frame
        return True

    def _take_back(
        self, inbox: _Inbox, future: "asyncio.Future[Any]", answer: Any, failure: BaseException | None
    ) -> None:
        if not future.done():
            future.set_result(answer) if failure is None else future.set_exception(failure)
        while self._waiting:
            if not (task := self._waiting.popleft())[1].cancelled():
                inbox.put(task)
                return
        self._at_work -= 1
        if len(self._resting) < _MOST_RESTING:
            self._resting.append(inbox)
        else:
            inbox.put(None)
