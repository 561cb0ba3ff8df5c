"""How workspaces leave this node: when it has lost them, when they are idle or the disk is full, and when it drains."""

import asyncio
import logging
import shutil
import time
from collections.abc import Awaitable, Iterable
from typing import TYPE_CHECKING

from workstead._fleet.holdings import Holding
from workstead._server.routes.cloning import LOG

if TYPE_CHECKING:
    from workstead._server.node.node import Node

_GRACE_SECONDS = 2.0  # for requests that are under way when it is handed over
_AT_ONCE = 32
_LEAST_FREE_SHARE, _ENOUGH_FREE_BYTES = 0.1, 20 << 30


class Departures:
    def __init__(self, node: "Node") -> None:
        self._node = node
        self._holdings = node.cache.holdings
        self._requests: dict[Holding | None, dict[asyncio.Future[None], float | None]] = {}  # with when a change began
        self._leaving: set[asyncio.Task[None]] = set()
        self._id = node.members.id

    @property
    def has_heirs(self) -> bool:
        members = self._node.members
        return any((member := members.known(id)) and not member.draining for id in members.ids())

    @property
    def has_slow_changes(self) -> bool:
        return any(_is_slow(each.values()) for each in self._requests.values())

    async def serving(self, holding: Holding | None, work: Awaitable[None], *, is_a_read: bool) -> bool:
        """With None, for another node's. False if it was cut off because the workspace left."""
        requests = self._requests.setdefault(holding, {})
        requests[task := asyncio.ensure_future(work)] = None if is_a_read else time.monotonic()
        if holding and holding.is_cut_off:
            task.cancel()
        try:
            await task
        except asyncio.CancelledError:
            if (current := asyncio.current_task()) and current.cancelling():
                raise
            return False
        finally:
            del requests[task]
            if not requests:
                del self._requests[holding]
        return True

    def consider(self, holding: Holding) -> None:
        """Start it on its way, if it should go."""
        if holding.tenure.is_over:
            self._send_off(holding, even_in_use=True, grace=_GRACE_SECONDS / 4)  # for each to say its own error
        elif self._node.members.draining and self.has_heirs and not self._is_at_work(holding):
            self._send_off(holding, even_in_use=True, grace=_GRACE_SECONDS)
        elif holding.is_hollow and holding.name.name != LOG and holding.has_been_used:
            self._send_off(holding)  # so that another node can make a fork of that name

    def tidy(self) -> None:
        service, members = self._node.service, self._node.members
        if self._id != members.id:
            self._id = members.id
            for holding in self._holdings.oldest():
                self.consider(holding)
        if members.draining:
            for holding in self._awake():
                self.consider(holding)
        disk = shutil.disk_usage(service.home.path)
        is_full = disk.free < min(_LEAST_FREE_SHARE * disk.total, _ENOUGH_FREE_BYTES)
        cutoff = time.monotonic() - service.settings.archive_after
        for holding in self._holdings.oldest(_AT_ONCE):
            if service.residents.of(holding.name):  # work goes on there with no request
                self._holdings.touch(holding)
            elif holding.last_used < (time.monotonic() - _GRACE_SECONDS if is_full else cutoff):
                self._send_off(holding)

    async def hand_over_all(self) -> None:
        """Those that are closed have nothing left to say, and are freed by the end of the lease."""
        for holding in self._awake():
            self._send_off(holding, even_in_use=True, grace=_GRACE_SECONDS)
        while self._leaving:
            await asyncio.wait(self._leaving)

    def _awake(self) -> set[Holding]:
        names = {resident.name for resident in self._node.service.residents}
        return set(filter(None, [*map(self._holdings.get, names), *self._requests]))

    def _is_at_work(self, holding: Holding) -> bool:
        is_slow = _is_slow(self._requests.get(holding, {}).values())
        return is_slow or any(ws.has_runs for ws in self._node.service.residents.of(holding.name))

    def _send_off(self, holding: Holding, *, even_in_use: bool = False, grace: float = 0) -> None:
        if self._holdings.bar(holding, even_in_use=even_in_use):
            self._leaving.add(task := asyncio.create_task(self._see_off(holding, grace)))
            task.add_done_callback(self._leaving.discard)

    async def _see_off(self, holding: Holding, grace: float) -> None:
        service, name = self._node.service, holding.name
        until = time.monotonic() + grace
        while holding.users and time.monotonic() < until:
            await asyncio.sleep(0.005)
        holding.is_cut_off = True
        for task in self._requests.get(holding, ()):
            task.cancel()
        try:
            async with service.residents.alone(name, lambda resident: True):
                service.runs.forget(name)
                service.sandboxes.forget(name)
                await service.turns.at_once(lambda: self._node.cache.detach(holding))
        except Exception:
            logging.getLogger("workstead.server").exception("%s was not taken off this disk cleanly.", name)


def _is_slow(changes: Iterable[float | None]) -> bool:
    """Whether one of them is taking its time, such as an upload, and so would outlast the grace."""
    return any(began < time.monotonic() - _GRACE_SECONDS / 2 for began in filter(None, changes))
