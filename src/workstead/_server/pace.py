"""Starts runs no faster than the machine gets through them.

With hundreds under way at once, their threads spend more time handing the interpreter to each other than working, and
a server that has fallen behind never catches up. Waiting in line costs nothing.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable

_TURNS_AT_ONCE = 4  # more cores would not help: it is the interpreter that they share
_LOOK_SECONDS = 0.04
_MOST_LOOKS = 10
_BUSY = 0.5  # of one core


class Pace:
    """Projects take turns, so one with a long line holds up no other. Only the event loop touches it."""

    def __init__(self) -> None:
        self._free = _TURNS_AT_ONCE
        self._lines: dict[str, deque[asyncio.Future[None]]] = {}  # the project that is next comes first

    def waiting(self, project: str) -> int:
        return len(self._lines.get(project, ()))

    async def turn(self, project: str) -> Callable[[], None]:
        """Returns a function that ends the turn. It also ends once this process has time to spare, or soon anyway."""
        if self._free:
            self._free -= 1
        else:
            self._lines.setdefault(project, deque()).append(called := asyncio.get_running_loop().create_future())
            try:
                await called
            except asyncio.CancelledError:
                if not called.cancelled():
                    self._pass_on()
                raise
        return _Turn(self._pass_on).end

    def _pass_on(self) -> None:
        while self._lines:
            line = self._lines.pop(project := next(iter(self._lines)))
            called = line.popleft()
            if line:
                self._lines[project] = line
            if not called.cancelled():
                called.set_result(None)
                return
        self._free += 1


class _Turn:
    def __init__(self, pass_on: Callable[[], None]) -> None:
        self._pass_on = pass_on
        self._is_over = False
        self._look_later(_MOST_LOOKS)

    def end(self) -> None:
        if not self._is_over:
            self._is_over = True
            self._timer.cancel()
            self._pass_on()

    def _look_later(self, looks: int) -> None:
        began, used = time.monotonic(), time.process_time()

        def look() -> None:
            if looks > 1 and time.process_time() - used > _BUSY * (time.monotonic() - began):
                self._look_later(looks - 1)
            else:
                self.end()

        self._timer = asyncio.get_running_loop().call_later(_LOOK_SECONDS, look)
