"""The open workspaces: a bounded cache. Only the event loop touches it, and opening and closing happen on threads."""

import asyncio
import logging
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager

from workstead._errors import BusyError, ClosedError
from workstead._home.names import Name
from workstead._server.fairness import Turns
from workstead._server.hosted import Hosted, Occupant
from workstead._wire.failures import refusal

_MOST_CLOSING = 16  # past this, opening waits, or it could outrun closing without bound
_log = logging.getLogger("workstead.server")


class Resident:
    def __init__(self, name: Name, occupant: Occupant) -> None:
        self.name = name
        self.occupant = occupant
        self.workspace: Hosted | None = None
        self.opening: asyncio.Task[Hosted]
        self.closing: asyncio.Task[None] | None = None
        self.leases = 0
        self.last_used = time.monotonic()

    @property
    def is_in_use(self) -> bool:
        return bool(self.leases) or self.workspace is None or self.workspace.has_runs

    @property
    def can_sleep(self) -> bool:
        return not (self.is_in_use or (self.workspace and self.workspace.has_containers))


class Lease:
    """Keeps a workspace open for a block. A class, since a generator costs every request several times as much."""

    def __init__(self, residents: "Residents", take: Callable[[], Awaitable[Resident]]) -> None:
        self._residents = residents
        self._take = take

    async def __aenter__(self) -> Hosted:
        self._resident = await self._take()
        assert self._resident.workspace
        return self._resident.workspace

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._residents.give_back(self._resident, error)


class Residents:
    def __init__(self, turns: Turns, most: int, idle_seconds: float) -> None:
        self._turns = turns
        self._most = most
        self._idle_seconds = idle_seconds
        self._awake: OrderedDict[Resident, None] = OrderedDict()  # the least recently used first
        self._current: dict[tuple[Name, Occupant], Resident] = {}  # the others only finish their work
        self._by_name: dict[Name, set[Resident]] = {}  # until they have closed
        self._closing: set[asyncio.Task[None]] = set()
        self._barred: dict[Name, asyncio.Event] = {}

    def __iter__(self) -> Iterator[Resident]:
        return iter(list(self._awake))

    @property
    def count(self) -> int:
        """Of workspaces, however many callers each is open for."""
        return len(self._by_name)

    def of(self, name: Name) -> list[Hosted]:
        return [each.workspace for each in self._by_name.get(name, ()) if each.workspace and not each.closing]

    async def take(
        self, name: Name, occupant: Occupant, open: Callable[[], Hosted], *, afresh: bool, up_to_date: bool
    ) -> Resident:
        """It stays open until it is given back. With `afresh`, `open` is called in any case, and may change settings.

        With `up_to_date`, one that was opened under other backends or mounts is left to finish its work.
        """
        while True:
            await self.unbarred(name)
            found = None if afresh else self._current.get((name, occupant))
            resident = found or self._admit(name, occupant, open, afresh)
            resident.leases += 1
            try:
                workspace = resident.workspace or await asyncio.shield(resident.opening)
                if not (found and up_to_date and await self._turns.take(name.project, workspace.is_outdated)):
                    return resident
            except BaseException as error:
                self.give_back(resident, error)
                raise
            self._retire(resident)
            self.give_back(resident, None)

    def give_back(self, resident: Resident, error: BaseException | None) -> None:
        if isinstance(error, ClosedError):  # such as when another process has changed its mounts
            self._retire(resident)
        resident.leases -= 1
        resident.last_used = time.monotonic()
        if resident in self._awake:
            self._awake.move_to_end(resident)

    @asynccontextmanager
    async def alone(self, name: Name, may_close: Callable[[Resident], bool]) -> AsyncIterator[None]:
        """Close a workspace, and keep requests for it waiting until the block ends."""
        await self.unbarred(name)
        residents = list(self._by_name.get(name, ()))
        if not all(each.closing or may_close(each) for each in residents):
            raise BusyError(f"{name} has a run or a request in progress. Wait for it, or end it, then try again.")
        self._barred[name] = bar = asyncio.Event()
        try:
            await self._close_and_wait(residents)
            yield
        finally:
            del self._barred[name]
            bar.set()

    def tidy(self) -> None:
        """Close those that have been idle for long enough, are no longer current, or are too many."""
        cutoff = time.monotonic() - self._idle_seconds
        for resident in self:
            if (resident.last_used <= cutoff or not self._is_current(resident)) and resident.can_sleep:
                self._close(resident)
        self._make_room()

    async def close_all(self) -> None:
        await self._close_and_wait([each for residents in self._by_name.values() for each in residents])

    async def unbarred(self, name: Name) -> None:
        while bar := self._barred.get(name):
            await bar.wait()

    def _admit(self, name: Name, occupant: Occupant, open: Callable[[], Hosted], afresh: bool) -> Resident:
        # When all are in use the cache stretches, but only for projects that have less than a quarter of it.
        if (
            len(self._awake) >= self._most
            and not self._next_to_sleep()
            and sum(each.name.project == name.project for each in self._awake) >= max(self._most // 4, 64)
        ):
            raise refusal(
                "rate_limited", f"The project {name.project} has too many workspaces in use. Try again shortly."
            )
        resident = Resident(name, occupant)
        self._awake[resident] = None
        self._by_name.setdefault(name, set()).add(resident)
        if not afresh:
            self._current[name, occupant] = resident
        resident.opening = asyncio.create_task(self._open(resident, open, afresh))
        return resident

    async def _open(self, resident: Resident, open: Callable[[], Hosted], afresh: bool) -> Hosted:
        try:
            while len(self._closing) >= _MOST_CLOSING:
                await asyncio.wait(self._closing, return_when=asyncio.FIRST_COMPLETED)
            resident.workspace = workspace = await self._turns.take(resident.name.project, open)
        except BaseException:
            self._forget(resident)
            raise
        if afresh and not resident.closing:
            self._current.setdefault((resident.name, resident.occupant), resident)
        # A moment later, so that the request which woke this one does not share the interpreter with a closing.
        asyncio.get_running_loop().call_later(0.002, self._make_room)
        return workspace

    def _make_room(self) -> None:
        while len(self._awake) > self._most and (resident := self._next_to_sleep()):
            self._close(resident)

    def _next_to_sleep(self) -> Resident | None:
        return next((each for each in self._awake if each.can_sleep), None)

    def _is_current(self, resident: Resident) -> bool:
        return self._current.get((resident.name, resident.occupant)) is resident

    def _retire(self, resident: Resident) -> None:
        if self._is_current(resident):
            del self._current[resident.name, resident.occupant]

    def _close(self, resident: Resident) -> "asyncio.Task[None]":
        if resident.closing is None:
            self._retire(resident)
            self._awake.pop(resident, None)
            resident.closing = asyncio.create_task(self._finish(resident))
            self._closing.add(resident.closing)
            resident.closing.add_done_callback(self._closing.discard)
        return resident.closing

    async def _close_and_wait(self, residents: list[Resident]) -> None:
        if residents:
            await asyncio.wait([self._close(each) for each in residents])

    async def _finish(self, resident: Resident) -> None:
        try:
            await asyncio.wait([resident.opening])
            if resident.workspace:
                await self._turns.at_once(resident.workspace.close)
        except Exception:
            _log.exception("%s did not close cleanly.", resident.name)
        finally:
            self._forget(resident)

    def _forget(self, resident: Resident) -> None:
        self._retire(resident)
        self._awake.pop(resident, None)
        self._by_name.get(resident.name, set()).discard(resident)
        if not self._by_name.get(resident.name):
            self._by_name.pop(resident.name, None)
