"""The parts of a node, put together, from joining the fleet to leaving it."""

import asyncio
import ipaddress
import logging
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from starlette.types import ASGIApp

from workstead._errors import InvalidArgumentError
from workstead._fleet import founding, trust
from workstead._fleet.artifacts import Artifacts
from workstead._fleet.bucket import Bucket
from workstead._fleet.cache import Cache
from workstead._fleet.holdings import Holding
from workstead._fleet.lease import Lease
from workstead._fleet.members import Members
from workstead._fleet.premises import take_premises
from workstead._fleet.shelf import TokenShelf
from workstead._git.artifacts.project import keepers
from workstead._home.names import Name
from workstead._server.node.departures import Departures
from workstead._server.node.errands import Errands
from workstead._server.node.locator import Locator
from workstead._server.node.peers import Peers
from workstead._server.node.porter import Porter
from workstead._server.node.previews import route_preview
from workstead._server.node.router import Router
from workstead._server.node.sandboxes import NodeRecords
from workstead._server.previews.relay import Peer
from workstead._server.settings import Settings

if TYPE_CHECKING:
    from workstead._server.service import Service

_LEAST_PATIENCE, _MOST_PATIENCE = 2.0, 5.0
_PATIENCE_AT_THE_START = 15.0  # nobody is waiting for an answer yet
_TIDY_SECONDS = 0.1


class Node:
    def __init__(self, home: Path, url: str, settings: Settings, listener: socket.socket) -> None:
        """Proves the bucket. Nobody knows of this node until it is `running`."""
        self.bucket = Bucket(url, min(max(settings.lease / 2, _LEAST_PATIENCE), _MOST_PATIENCE))
        lease = Lease(self.bucket, _advertised(settings, listener), listener.getsockname()[1], settings.lease)
        charter = founding.enter(Bucket(url, _PATIENCE_AT_THE_START))
        path, self._premises = take_premises(home, charter.id)
        self.members = Members(self.bucket, lease, self._load)
        self.cache = Cache(path, self.bucket, self.members)
        self.tokens = TokenShelf(self.bucket)
        self.records = NodeRecords(self.cache)
        self.peers = Peers(trust.context_of(charter.identity, path, is_server=False))
        self._listening = listener, trust.context_of(charter.identity, path, is_server=True)
        keepers[self.cache.path] = Artifacts(self.bucket)

    def belong_to(self, service: "Service") -> None:
        self.service = service
        self.locator = Locator(self)
        self.departures = Departures(self)
        self.errands = Errands(self)

    def routing(self, app: ASGIApp) -> ASGIApp:
        return Router(app, self)

    async def route_preview(self, name: Name, visitor: Peer, here: Callable[[], Awaitable[None]]) -> None:
        await route_preview(self, name, visitor, here)

    @asynccontextmanager
    async def running(self, app: ASGIApp) -> AsyncIterator[None]:
        loop, at_once = asyncio.get_running_loop(), self.service.turns.at_once

        def soon(action: Callable[..., None], *arguments: Any) -> None:
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(action, *arguments)

        def on_beat(revoked: list[str] | None) -> None:
            self.tokens.heed(revoked)
            soon(lambda: self.peers.keep_only(self.members.ids()))

        self.members.on_beat = on_beat
        self.cache.holdings.on_change = lambda holding: soon(self._attend, holding)
        async with Porter(self, app).serving(*self._listening):
            await at_once(lambda: self.members.join(_PATIENCE_AT_THE_START))
            logging.getLogger("workstead.server").info("Joined %s as the node %s.", self.bucket.url, self.members.id)
            chores = [asyncio.create_task(self._keep_tidy()), at_once(self.cache.clear_workbenches)]
            try:
                yield
            finally:
                for chore in chores:
                    chore.cancel()
                await self.departures.hand_over_all()
                await at_once(self.members.leave)
                self.peers.keep_only(())

    def _attend(self, holding: Holding) -> None:
        self.departures.consider(holding)
        if not holding.is_leaving and holding.replica.companions.has_sandbox:
            self.service.sandboxes.take_up(holding.name)
            self.service.turns.at_once(lambda: self.records.update_copy(holding.name))  # its last owner may not have

    async def _keep_tidy(self) -> None:
        while True:
            await asyncio.sleep(_TIDY_SECONDS)
            with suppress(OSError):
                self.departures.tidy()

    def _load(self) -> int:
        return self.service.residents.count + len(self.locator.attaching)


def _advertised(settings: Settings, listener: socket.socket) -> str:
    if settings.advertise is None and ipaddress.ip_address(listener.getsockname()[0]).is_unspecified:
        raise InvalidArgumentError(f"Other nodes cannot dial {settings.host}. Give this one's address in --advertise.")
    return settings.advertise or str(listener.getsockname()[0])
