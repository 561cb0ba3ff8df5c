"""What keeps one caller from taking the whole server."""

import asyncio
import threading
import time
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from typing import Generic, TypeVar

from workstead._server.threads import Threads
from workstead._wire.failures import refusal

_T = TypeVar("_T")

_BURST_SECONDS = 5
_THREADS = 1024  # made only on demand
_THREADS_A_PROJECT = 16
_WAITING_A_PROJECT = 2000
_SMALL_BODY = 64 << 10  # never refused, so that a project which is full can still kill the run that fills it


class Rates:
    """A bucket for each token, which holds a few seconds' worth of requests."""

    def __init__(self, rate: float) -> None:
        self._interval = 1 / rate
        self._full_at: OrderedDict[str, float] = OrderedDict()

    def take(self, token: str) -> None:
        now = time.monotonic()
        while self._full_at and next(iter(self._full_at.values())) < now:
            self._full_at.popitem(last=False)
        full_at = max(self._full_at.get(token, now), now)
        if full_at - now >= _BURST_SECONDS:
            raise refusal("rate_limited", f"This token may send {1 / self._interval:g} requests a second. Slow down.")
        self._full_at[token] = full_at + self._interval
        self._full_at.move_to_end(token)


class Loads:
    """Bounds each project's requests in progress, and the memory that their bodies take."""

    def __init__(self, most: int, most_bytes: int) -> None:
        self._most = most
        self._most_bytes = most_bytes
        self._requests = Counter[str]()
        self._bytes = Counter[str]()

    @contextmanager
    def carrying(self, project: str) -> Iterator[Callable[[int], None]]:
        """For one request. Tell the function that it gives how large the body is known to be."""
        if self._requests[project] >= self._most:
            raise refusal("rate_limited", f"This project has {self._most:,} requests in progress. Let some end.")
        held = 0

        def hold(size: int) -> None:
            nonlocal held
            if size > max(held, _SMALL_BODY):
                if (others := self._bytes[project] - held) and others + size > self._most_bytes:
                    raise refusal("rate_limited", "This project has too many large requests in progress. Let some end.")
                self._bytes[project], held = others + size, size

        self._requests[project] += 1
        try:
            yield hold
        finally:
            self._requests[project] -= 1
            self._bytes[project] -= held
            if not self._requests[project]:
                del self._requests[project], self._bytes[project]


class _Line:
    """A project's requests that have a thread, or are waiting for one. It is among `lines` while there are any."""

    def __init__(self, project: str, lines: dict[str, "_Line"]) -> None:
        self._project = project
        self._lines = lines
        self._present = 0
        self._room = asyncio.Semaphore(_THREADS_A_PROJECT)

    async def __aenter__(self) -> None:
        if self._present >= _WAITING_A_PROJECT:
            raise refusal("rate_limited", f"The project {self._project} has too many requests waiting. Slow down.")
        self._lines[self._project] = self
        self._present += 1
        try:
            await self._room.acquire()
        except BaseException:
            self._leave()
            raise

    async def __aexit__(self, *error: object) -> None:
        self._room.release()
        self._leave()

    def _leave(self) -> None:
        self._present -= 1
        if not self._present:
            del self._lines[self._project]


class Turns:
    """Runs blocking work. A project's work queues behind its own, and never behind another's."""

    def __init__(self, most_runs: int) -> None:
        self.threads = Threads(_THREADS + most_runs)  # a run may keep the thread that started it
        self._lines: dict[str, _Line] = {}

    async def take(self, project: str, work: Callable[[], _T]) -> _T:
        async with self.turn(project):
            return await self.at_once(work)

    def turn(self, project: str) -> AbstractAsyncContextManager[None]:
        """For work that finds its own thread. Enter it at once."""
        return self._lines.get(project) or _Line(project, self._lines)

    def at_once(self, work: Callable[[], _T]) -> "asyncio.Future[_T]":
        """For what frees resources, and so must not queue."""
        return self.threads.run(work)


class Places(Generic[_T]):
    """Room for so many live things in all, and fewer in one project. Any thread may use it."""

    def __init__(self, what: str, most: int, most_in_a_project: int, is_live: Callable[[_T], bool]) -> None:
        self._what = what
        self._most = most
        self._most_in_a_project = most_in_a_project
        self._is_live = is_live
        self._taken: dict[_T, str] = {}
        self._lock = threading.RLock()

    def take(self, project: str, thing: _T) -> None:
        with self._lock:
            self.require_room(project)
            self._taken[thing] = project

    def require_room(self, project: str, promised: int = 0) -> None:
        with self._lock:
            self._prune()
            if promised + sum(each == project for each in self._taken.values()) >= self._most_in_a_project:
                problem = f"The project {project} is at its limit of {self._most_in_a_project:,}"
            elif len(self._taken) >= self._most:
                problem = f"The server is at its limit of {self._most:,}"
            else:
                return
        raise refusal(f"too_many_{self._what}", f"{problem} {self._what} at once. Nothing was run: try again shortly.")

    def live(self) -> list[_T]:
        with self._lock:
            self._prune()
            return list(self._taken)

    def _prune(self) -> None:
        self._taken = {thing: project for thing, project in self._taken.items() if self._is_live(thing)}
