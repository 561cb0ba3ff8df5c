"""The life of sandboxes: running, paused, killed, and at last deleted. Only the event loop touches them."""

import asyncio
import heapq
import logging
import time
import weakref
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from workstead._errors import BusyError, Error, NotFoundError
from workstead._home.names import Name
from workstead._home.sandboxes import KILLED
from workstead._server.e2b.failures import no_sandbox
from workstead._server.e2b.processes import Processes
from workstead._server.e2b.records import Record, Records, id_of, name_of
from workstead._server.e2b.watching import Watcher
from workstead._server.hosted import Hosted

if TYPE_CHECKING:
    from workstead._server.service import Service

DEFAULT_TIMEOUT = 300
_STILL_SECONDS = 3600  # paused processes hold memory, and a place among the server's containers
_TICK_SECONDS = 0.5
_RETRY_SECONDS = 60
_BUSY_SECONDS = 2  # it may only be that gc is looking at it
_log = logging.getLogger("workstead.server")


class Sandbox:
    def __init__(self, name: Name, record: Record) -> None:
        self.name = name
        self.id = id_of(name)
        self.record = record
        self.is_killed = False
        self.processes = Processes()
        self.watchers: dict[str, Watcher] = {}
        self.stops = 0  # how often its processes have been ended from outside
        self.changing = asyncio.Lock()

    @property
    def is_running(self) -> bool:
        return not (self.is_killed or self.record.is_paused)


class Sandboxes:
    def __init__(self, service: "Service") -> None:
        self._service = service
        self.records = service.node.records if service.node else Records(service.layout)
        self._known: weakref.WeakValueDictionary[Name, Sandbox] = weakref.WeakValueDictionary()
        self._awake: dict[Name, Sandbox] = {}  # running, or paused with processes. The others cost no memory
        self._due: dict[Name, float] = {}
        self._queue: list[tuple[float, Name]] = []

    @property
    def awake(self) -> list[Sandbox]:
        return list(self._awake.values())

    def find(self, id: str) -> Sandbox | None:
        if (name := name_of(id)) is None or not self._service.layout.folder(name).exists():
            return None
        if (sandbox := self._known.get(name)) is None and (record := self.records.load(name)):
            sandbox = self.adopt(name, record)
        return None if sandbox is None or sandbox.is_killed else sandbox

    def adopt(self, name: Name, record: Record) -> Sandbox:
        sandbox = self._known.setdefault(name, Sandbox(name, record))
        self._plan(sandbox)
        return sandbox

    def disown(self, name: Name) -> None:
        """Before a name is used again. Whatever is left of the sandbox that had it must not pass to the new one."""
        self.forget(name)
        self.records.forget(name)

    def take_up(self, name: Name) -> None:
        """One whose record has just come from a fleet's bucket."""
        self._schedule(name, 0)

    def forget(self, name: Name) -> None:
        """Only what is held in memory."""
        if former := self._known.pop(name, None):
            former.is_killed = True
        self._awake.pop(name, None)
        self._due.pop(name, None)

    @asynccontextmanager
    async def holding(self, sandbox: Sandbox) -> AsyncIterator[None]:
        """Around each change. One whose time is up has timed out by the time that the block begins."""
        async with sandbox.changing:
            await self._advance(sandbox)
            if sandbox.is_killed:
                raise no_sandbox(sandbox.id)
            yield

    async def update(self, sandbox: Sandbox, **changes: Any) -> None:
        if (record := replace(sandbox.record, **changes)) != sandbox.record:
            await self._service.turns.at_once(lambda: self.records.save(sandbox.name, record))
            sandbox.record = record
            self._plan(sandbox)

    async def pause(self, sandbox: Sandbox, *, keep_processes: bool) -> None:
        await self.update(sandbox, is_paused=True, ends_at=time.time(), kept_processes=keep_processes)
        busy = [ws for ws in self._service.residents.of(sandbox.name) if ws.has_runs or ws.has_containers]
        if keep_processes and await self._service.turns.at_once(lambda: _hold_still(busy, sandbox.processes)):
            self._plan(sandbox)
        else:
            await self.end_processes(sandbox)

    async def resume(self, sandbox: Sandbox, timeout: float) -> None:
        await self.update(sandbox, is_paused=False, started_at=time.time(), ends_at=time.time() + timeout)
        opened = self._service.residents.of(sandbox.name)
        await self._service.turns.at_once(lambda: _let_go(opened, sandbox.processes))

    async def end_processes(self, sandbox: Sandbox) -> None:
        """Closing the workspace saves what they wrote."""
        sandbox.stops += 1
        sandbox.watchers.clear()
        async with self._service.residents.alone(sandbox.name, lambda resident: True):
            if not sandbox.is_running:
                self._awake.pop(sandbox.name, None)

    async def kill(self, sandbox: Sandbox) -> None:
        await self._service.turns.at_once(lambda: self.records.mark_killed(sandbox.name))
        sandbox.is_killed = True
        await self.end_processes(sandbox)
        await self._delete_if_due(sandbox.name)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        chore = asyncio.create_task(self._keep_time())
        try:
            yield
        finally:
            chore.cancel()
            await asyncio.wait([chore])

    async def _keep_time(self) -> None:
        records = self.records
        for name in await self._service.turns.at_once(lambda: [*records.names(None), *records.names(None, KILLED)]):
            self._schedule(name, 0)
        while True:
            while self._queue and self._queue[0][0] <= time.time():
                moment, name = heapq.heappop(self._queue)
                if self._due.get(name) == moment:
                    del self._due[name]
                    await self._attend(name)
                    await asyncio.sleep(0)
            await asyncio.sleep(_TICK_SECONDS)

    async def _attend(self, name: Name) -> None:
        try:
            if sandbox := self.find(id_of(name)):
                async with sandbox.changing:
                    await self._advance(sandbox)
                    self._plan(sandbox)
            else:
                self._awake.pop(name, None)
                await self._delete_if_due(name)
        except Exception as error:  # whatever it is, the others must still time out
            text = "The sandbox %s could not be ended on time, and will be tried again: %s"
            _log.warning(text, id_of(name), error, exc_info=not isinstance(error, Error | OSError))
            self._schedule(name, time.time() + _RETRY_SECONDS)

    async def _advance(self, sandbox: Sandbox) -> None:
        record, now = sandbox.record, time.time()
        if sandbox.is_killed or now < record.ends_at:
            return
        if sandbox.is_running and record.pauses_on_timeout:
            await self.pause(sandbox, keep_processes=record.timeout_keeps_processes)
        elif sandbox.is_running or (record.expires_at is not None and now >= record.expires_at):
            await self.kill(sandbox)
        elif sandbox.name in self._awake and now >= record.ends_at + _STILL_SECONDS:
            await self.end_processes(sandbox)

    def _plan(self, sandbox: Sandbox) -> None:
        name, record = sandbox.name, sandbox.record
        if sandbox.is_running:
            self._awake[name] = sandbox
            self._schedule(name, record.ends_at)
        elif not sandbox.is_killed:
            if name in self._awake:
                self._schedule(name, record.ends_at + _STILL_SECONDS)
            if record.expires_at is not None:
                self._schedule(name, record.expires_at)

    def _schedule(self, name: Name, moment: float) -> None:
        """Too early is harmless: it is looked at, and scheduled again."""
        if name not in self._due or moment < self._due[name]:
            self._due[name] = moment
            heapq.heappush(self._queue, (moment, name))

    async def _delete_if_due(self, name: Name) -> None:
        """A killed sandbox's workspace stays for a while, for people to look at. Each look starts that while again."""
        service, keep = self._service, self._service.settings.keep_killed
        with suppress(NotFoundError, FileNotFoundError):
            due = max(self.records.killed_at(name) or 0, service.layout.last_opened(name)) + keep
            if time.time() < due:
                return self._schedule(name, due)
            if self.records.killed_at(name) is None:
                return None
            try:
                await service.turns.at_once(lambda: service.home.delete(str(name)))
            except BusyError:
                return self._schedule(name, time.time() + _BUSY_SECONDS)
            service.runs.forget(name)
        if not service.layout.folder(name).exists():
            self.records.forget(name)
        return None


def _hold_still(opened: list[Hosted], processes: Processes) -> bool:
    """Returns whether there was anything to hold. What they have written is saved."""
    starting = processes.starting()
    for ws in opened:
        for tenant in ws.runtime._mirror.tenancy.tenants:
            tenant.pause()
    processes.hold(starting)
    for ws in opened:
        with suppress(Error):  # it has been closed meanwhile, which saves too
            ws.history.checkpoint()
    return any(ws.has_runs or ws.runtime._mirror.tenancy.has_processes for ws in opened)


def _let_go(opened: list[Hosted], processes: Processes) -> None:
    for ws in opened:
        for tenant in ws.runtime._mirror.tenancy.tenants:
            tenant.resume()
    processes.release()
