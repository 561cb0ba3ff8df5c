"""Moves workspaces that nobody has used for a while to a bucket. Opening one brings it back, wherever that is done."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING

from workstead._audit import totals
from workstead._errors import BusyError, Error, NotFoundError, UnavailableError
from workstead._home.bucket import leftovers, objects
from workstead._home.bucket.leaving import Departure, unused_since
from workstead._home.names import Name
from workstead._host.directory import make_private

if TYPE_CHECKING:
    from workstead._server.service import Service

_AT_ONCE = 4
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.2, 600.0
_PAUSE_PER_SEARCH = 100  # so that looking takes a hundredth of a core at most, however many there are
_PROBE = Name("workstead", "probe")
_log = logging.getLogger("workstead.server")


class Archiver:
    def __init__(self, service: "Service", url: str) -> None:
        self._service = service
        self._layout = service.layout
        self._url = objects.checked_url(url, service.home.path)
        self._after = service.settings.archive_after
        self._stopping = asyncio.Event()
        self._failures = 0  # of the bucket, in a row
        self._set_aside: dict[Name, float] = {}  # those that could not be read, and until when

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """At the end an upload is given up between two pieces, since its thread cannot be cancelled."""
        task = asyncio.create_task(self._run())
        try:
            yield
        finally:
            self._stopping.set()
            await task

    async def _run(self) -> None:
        is_proved = False
        while not self._stopping.is_set():
            pause = min(max(self._after / 10, _SHORTEST_PAUSE), _LONGEST_PAUSE)
            try:
                if not is_proved:
                    await self._service.turns.at_once(self._probe)
                    is_proved = True
                pause = max(pause, _PAUSE_PER_SEARCH * await self._round())
                self._failures = 0
            except Exception as error:
                self._failures += 1
                pause = min(2 ** min(self._failures - 1, 10), _LONGEST_PAUSE)
                _report(f"Nothing is being archived. The next try is in {pause:g} s.", error)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), pause)

    def _probe(self) -> None:
        """So that a wrong bucket shows at the start, and not days later."""
        make_private(self._layout.path)
        with leftovers.noted(self._layout, _PROBE, place := leftovers.new_place(self._layout, _PROBE, self._url)):
            objects.put(place, [])

    async def _round(self) -> float:
        """Returns the processor time that the search took."""
        moment = time.time() - self._after

        def search() -> tuple[list[Name], float]:
            leftovers.sweep(self._layout)
            began = time.thread_time()
            return unused_since(self._layout, moment), time.thread_time() - began

        idle, seconds = await self._service.turns.at_once(search)
        self._set_aside = {name: until for name, until in self._set_aside.items() if until > time.monotonic()}
        waiting = iter(idle)
        outcomes = await asyncio.gather(*(self._work(waiting, moment) for _ in range(_AT_ONCE)), return_exceptions=True)
        for error in filter(None, outcomes):
            raise error
        return seconds

    async def _work(self, waiting: Iterator[Name], moment: float) -> None:
        """It ends at the first failure of the bucket."""
        for name in waiting:
            await asyncio.sleep(0)
            if self._stopping.is_set():
                return
            if name in self._set_aside:
                continue
            try:
                await self._archive(name, moment)
            except (BusyError, NotFoundError):
                continue
            except UnavailableError:
                raise
            except Exception as error:
                self._set_aside[name] = time.monotonic() + _LONGEST_PAUSE
                _report(f"{name} was not archived, and stays on this disk.", error)

    async def _archive(self, name: Name, moment: float) -> None:
        residents, at_once = self._service.residents, self._service.turns.at_once
        departure, began = Departure(self._layout, name, self._url, moment), time.perf_counter()
        try:
            # One that is open here is left to hibernate first, which it does only when it is not at work.
            async with residents.alone(name, lambda _: False):
                await at_once(departure.copy)
            await at_once(lambda: departure.upload(self._stopping.is_set))
            async with residents.alone(name, lambda _: False):
                await at_once(departure.finish)
        finally:
            await at_once(departure.close)
        totals.time("archive", time.perf_counter() - began)
        _log.info("Archived %s.", name)


def _report(text: str, error: Exception) -> None:
    totals.count("archive_failures", 1)
    _log.error("%s %s", text, error, exc_info=None if isinstance(error, Error | OSError) else error)
