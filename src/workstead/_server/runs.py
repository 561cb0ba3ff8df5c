"""Every run on the server, kept for a while after it ends, so that its output outlasts a dropped connection."""

import asyncio
import threading
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cached_property

from workstead._home.names import Name
from workstead._runtime.request import Request
from workstead._runtime.result import Result
from workstead._runtime.run import Run
from workstead._server.fairness import Places, Turns
from workstead._server.hosted import Occupant
from workstead._server.pace import Pace
from workstead._wire.failures import refusal

_KEPT_SECONDS = 600
_MOST_KEPT = 2000
_MOST_KEPT_BYTES = 128 << 20


class Kept:
    """`occupant` is None for a run that was read back from history, which has only some of its output."""

    def __init__(self, run: Run, occupant: Occupant | None = None, has_secrets: bool = False) -> None:
        self.run = run
        self.occupant = occupant
        self.has_secrets = has_secrets
        self.fingerprint: bytes | None = None  # of the request, if that had an idempotency key

    @property
    def never_started(self) -> bool:
        return isinstance(self.run._outcome, BaseException)

    async def wait(self, seconds: float | None) -> bool:
        """Whether it has ended."""
        if not self.run.done and seconds != 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._ended.wait()
        return self.run.done

    async def write(self, turns: Turns, data: bytes) -> None:
        """A run that does not read keeps its writers waiting. So they queue here, and not for the project's threads."""
        await self._writing.acquire()
        writing = turns.at_once(lambda: self.run.write(data))
        writing.add_done_callback(lambda _: self._writing.release())  # only then, even if its caller has left
        await asyncio.shield(writing)

    @cached_property
    def _writing(self) -> asyncio.Lock:
        return asyncio.Lock()

    @cached_property
    def _ended(self) -> asyncio.Event:
        self.run._call_when_done(on_the_loop((ended := asyncio.Event()).set))
        return ended


def on_the_loop(action: Callable[[], None]) -> Callable[[], None]:
    """What any thread can call in its place."""
    loop = asyncio.get_running_loop()

    def wake() -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(action)

    return wake


class Runs:
    def __init__(self, most: int, most_in_a_project: int) -> None:
        self.draining = False
        self._places = Places[Run]("runs", most, most_in_a_project, lambda run: not run.done)
        self._pace = Pace()
        self._kept: dict[tuple[Name, str], Kept] = {}
        self._ended: OrderedDict[tuple[Name, str], tuple[float, int]] = OrderedDict()  # when, and its bytes
        self._ended_bytes = 0
        self._lock = threading.Lock()

    async def in_turn(self, project: str, start: Callable[[], Awaitable[Kept]]) -> Kept:
        """Runs that wait count toward their project's limit, so that one too many is refused at once."""
        if waiting := self._pace.waiting(project):
            self._places.require_room(project, waiting)
        end_turn = await self._pace.turn(project)
        try:
            kept = await start()
        except BaseException:
            end_turn()
            raise
        kept.run._call_when_done(end_turn if kept.run.done else on_the_loop(end_turn))
        return kept

    def admit(self, name: Name, occupant: Occupant, run: Run, request: Request) -> None:
        """Every run comes by here before it starts, whichever route or tool asked for it."""
        if self.draining:
            raise refusal("shutting_down", "The server is shutting down, so nothing was run. Try again shortly.")
        self._places.take(name.project, run)
        key, kept = (name, run.id), Kept(run, occupant, bool(request.secret_files))
        with self._lock:
            self._drop(key)
            self._kept[key] = kept
        run._call_when_done(lambda: self._note_end(key, kept))

    def find(self, name: Name, id: str) -> Kept | None:
        return self._kept.get((name, id))

    def live(self) -> list[Run]:
        return self._places.live()

    def forget(self, name: Name, id: str | None = None) -> None:
        """One run, or all of a workspace's."""
        with self._lock:
            for key in [key for key in self._kept if key[0] == name] if id is None else [(name, id)]:
                self._drop(key)

    def tidy(self) -> None:
        cutoff = time.monotonic() - _KEPT_SECONDS
        with self._lock:
            while self._ended:
                key, (at, _) = next(iter(self._ended.items()))
                if at > cutoff and len(self._ended) <= _MOST_KEPT and self._ended_bytes <= _MOST_KEPT_BYTES:
                    return
                self._drop(key)

    def _note_end(self, key: tuple[Name, str], kept: Kept) -> None:
        size = 0
        if isinstance(result := kept.run._outcome, Result):  # the output is held twice: for replay, and here
            size = 2 * (len(result.stdout_bytes) + len(result.stderr_bytes)) + 200 * len(result.changes)
            size += sum(len(image.data) for image in result.images)
        with self._lock:
            if self._kept.get(key) is kept:
                self._ended[key] = time.monotonic(), size
                self._ended_bytes += size
        self.tidy()

    def _drop(self, key: tuple[Name, str]) -> None:
        self._kept.pop(key, None)
        self._ended_bytes -= self._ended.pop(key, (0, 0))[1]
