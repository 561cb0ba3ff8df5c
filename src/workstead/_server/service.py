"""All that one server holds, from its start to its drain."""

import asyncio
import logging
import math
import os
import time
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import TYPE_CHECKING

from workstead._fs.mirror.tenancy import Tenant
from workstead._home.home import Home
from workstead._home.names import Name
from workstead._runtime.backend import Backend
from workstead._server.archiver import Archiver
from workstead._server.e2b.sandboxes import Sandboxes
from workstead._server.fairness import Loads, Places, Rates, Turns
from workstead._server.hosted import Hosted, Occupant
from workstead._server.logs import Lines
from workstead._server.metrics import Metrics
from workstead._server.previews.listener import Previews
from workstead._server.residents import Lease, Residents
from workstead._server.runs import Runs
from workstead._server.settings import Settings
from workstead._server.tokens import Tokens
from workstead._workspace.opening import open_as
from workstead._workspace.settings import Options

if TYPE_CHECKING:
    from workstead._server.node.node import Node

_TIDY_SECONDS = 1.0


class Service:
    def __init__(
        self,
        home: str | os.PathLike[str] | None,
        settings: Settings,
        admin_secret: str | None,
        node: "Node | None" = None,
    ) -> None:
        self.home = Home(home)
        self.node = node
        self.layout = self.home._layout = node.cache if node else self.home._layout
        self.settings = settings
        self.url = settings.url or ""  # known once it listens
        self.tokens = Tokens(node.tokens if node else self.layout.shelf, admin_secret)
        self.rates = Rates(settings.rate)
        self.loads = Loads(settings.project_requests, settings.project_bodies)
        self.turns = Turns(settings.max_runs)
        self.runs = Runs(settings.max_runs, settings.project_runs)
        self.containers = Places[Tenant](
            "containers", settings.max_containers, settings.project_containers, lambda tenant: not tenant.stopped
        )
        self.archiver = None if settings.archive_to is None else Archiver(self, settings.archive_to)
        idle_seconds = min(settings.hibernate_after, settings.archive_after if self.archiver or node else math.inf)
        self.residents = Residents(self.turns, settings.max_open, idle_seconds)
        self.metrics = Metrics(self)
        self.lines = Lines(self.home.path, admin_secret)
        self.previews = Previews(self)
        self.sandboxes = Sandboxes(self)
        self.stopping = asyncio.Event()  # every run has ended, so endless streams should too
        if node:
            node.belong_to(self)

    def lease(
        self,
        name: Name,
        occupant: Occupant,
        *,
        create: bool = False,
        template: str | None = None,
        backends: list[Backend] | None = None,
        ttl: float | None = None,
        up_to_date: bool = True,
    ) -> AbstractAsyncContextManager[Hosted]:
        """The workspace, woken if need be. The options are those of `workstead.open`, and `Residents.take`."""

        def open() -> Hosted:
            options = Options.checked(backends, None, occupant.actor, ttl, None, ())
            return open_as(
                partial(Hosted, self, occupant), self.layout, name, options, create=create, template=template
            )

        afresh = backends is not None or ttl is not None or (create and not self.residents.of(name))
        take = partial(self.residents.take, name, occupant, open, afresh=afresh, up_to_date=up_to_date)
        return Lease(self.residents, take)

    async def keep_tidy(self) -> None:
        while True:
            await asyncio.sleep(_TIDY_SECONDS)
            self.residents.tidy()
            self.runs.tidy()
            self.containers.live()  # lets go of those that have stopped

    async def drain(self, hurry: asyncio.Event) -> None:
        """Start no more runs, and cancel those that do not end in time. Whoever waits for one gets its result."""
        self.runs.draining = True
        if self.node:
            self.node.members.announce_drain()
        deadline = time.monotonic() + self.settings.drain
        while self._is_at_work() and time.monotonic() < deadline and not hurry.is_set():
            await asyncio.sleep(0.05)
        if late := self.runs.live():
            logging.getLogger("workstead.server").warning("Cancelling the runs that are still going: %d.", len(late))
            await asyncio.gather(*(self.turns.at_once(run.kill) for run in late))
        while self.runs.live():
            await asyncio.sleep(0.01)
        self.stopping.set()
        if self.node:
            await self.node.departures.hand_over_all()

    def _is_at_work(self) -> bool:
        return bool(self.runs.live() or (self.node and self.node.departures.has_slow_changes))
