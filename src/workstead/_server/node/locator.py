"""Where a workspace is. One that has no owner is brought here, or offered to a node with less to do."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

from workstead._audit import totals
from workstead._errors import UnconfirmedError
from workstead._fleet import heads
from workstead._fleet.bucket import unreachable
from workstead._fleet.heads import Seen
from workstead._fleet.holdings import Holding
from workstead._fleet.lease import Member
from workstead._home.names import Name
from workstead._server.node.line import CutError, Line
from workstead._server.node.targets import STRANGERS, Target
from workstead._wire.failures import Failure, refusal, revive
from workstead._wire.values import decode

if TYPE_CHECKING:
    from workstead._server.node.node import Node

_MOST_REMEMBERED = 100_000
_FIRST_PAUSE, _LONGEST_PAUSE = 0.01, 0.1
_RENEWAL_SECONDS = 2.0  # how long a request waits for a lease that is late, such as after a stall

Place = Holding | Line | None  # None if there is no such workspace
OnAttaching = Callable[[], Awaitable[None]]


class Locator:
    def __init__(self, node: "Node") -> None:
        self._node = node
        self._owners: OrderedDict[Name, str] = OrderedDict()  # only hints: the node that is asked decides
        self.attaching: dict[Name, asyncio.Task[Holding | None]] = {}

    @asynccontextmanager
    async def reach(self, target: Target) -> AsyncIterator[Place]:
        """The workspace, kept here for the block, or a line to its owner, who is waiting for `go`."""
        settings, search = self._node.service.settings, _Search()
        to_find = settings.find_timeout or max(3 * settings.lease, 10)
        async with AsyncExitStack() as held:
            try:
                async with search.within(to_find, settings.attach_timeout):
                    place = await self._search(target, search, held)
            except TimeoutError:
                if search.is_attaching:
                    text = f"{target.name} was found, but was not attached within {settings.attach_timeout:g} s"
                    raise refusal("attach_timeout", f"{text}. Its download goes on, and nothing was done.") from None
                text = f"No owner of {target.name} was found within {to_find:g} s: {search.obstacle}"
                raise refusal("find_timeout", f"{text}. Nothing was done.") from None
            finally:
                totals.time("fleet_find", search.finding_seconds)
            yield place

    async def settle(
        self, target: Target, held: AsyncExitStack, on_attaching: OnAttaching, avoid: set[str] | None = None
    ) -> Holding | Member | None:
        """What this node can tell by itself. Without `avoid` it offers the workspace to no other."""
        node, name = self._node, target.name
        while True:
            await self._require_lease()
            if holding := node.cache.holdings.get(name):
                node.departures.consider(holding)
                if held.enter_context(node.cache.holdings.using(holding)):
                    return holding
                await asyncio.sleep(_FIRST_PAUSE)  # it is on its way out
                continue
            if name not in self.attaching:
                if avoid is not None and (owner := node.members.known(self._owners.get(name, ""))):
                    totals.count("owner_cache_hits", 1)
                    return owner
                seen, owner = await node.service.turns.take(target.queue, partial(self._look_up, target, avoid))
                if owner or not target.is_met_by(seen.head):
                    return owner
                if node.members.draining and node.departures.has_heirs:
                    raise refusal("shutting_down", "This node is shutting down, so nothing was done. Try again.")
                if name not in self.attaching:
                    if target.queue == STRANGERS:
                        node.service.rates.take(STRANGERS)
                    self.attaching[name] = asyncio.create_task(self._attach(target, seen))
            attaching = self.attaching[name]
            await on_attaching()
            await asyncio.shield(attaching)

    async def _search(self, target: Target, search: "_Search", held: AsyncExitStack) -> Place:
        avoid, pause = set[str](), _FIRST_PAUSE
        while isinstance(found := await self.settle(target, held, search.attaching, avoid), Member):
            search.finding(f"the node {found.id} has not answered")
            async with AsyncExitStack() as trying:
                with suppress(CutError):
                    line = await trying.enter_async_context(self._node.peers.line_to(found))
                    if (answer := await self._offer(line, target, search)) == "absent":
                        return None
                    if answer == "ready":
                        self._remember(target.name, found.id)
                        await held.enter_async_context(trying.pop_all())
                        return line
            search.finding(search.obstacle)
            self._owners.pop(target.name, None)
            if found.id in avoid:
                await asyncio.sleep(pause := min(2 * pause, _LONGEST_PAUSE))
            else:  # it may have left, or begun to drain, since the last beat
                await self._node.service.turns.take(target.queue, partial(self._node.members.read, found.id))
            avoid.add(found.id)
        return found

    async def _offer(self, line: Line, target: Target, search: "_Search") -> str:
        await line.send("offer", line.peer, str(target.name), target.needs)
        while (frame := await line.receive())[0] == "attaching":
            await search.attaching()
        line.is_idle = frame[0] != "ready"
        if frame[0] == "failed":
            raise revive(decode(Failure, frame[1] | {"paths": []}))
        return str(frame[0])

    def _look_up(self, target: Target, avoid: set[str] | None) -> tuple[Seen, Member | None]:
        members, seen = self._node.members, heads.read(self._node.bucket, target.name)
        if seen.head.owner == members.id:
            return seen, None
        if seen.head.owner and (owner := members.find(seen.head.owner)):
            return seen, owner
        return seen, members.better_placed(avoid) if avoid is not None and target.is_met_by(seen.head) else None

    async def _attach(self, target: Target, seen: Seen) -> Holding | None:
        node, name = self._node, target.name
        try:
            attach = partial(node.cache.attach, name, seen, to_delete=target.needs == "deletion")
            return await node.service.turns.take(f"downloads of {name.project}", attach)
        finally:
            del self.attaching[name]
            if task := asyncio.current_task():  # whoever waited may have given up
                task.add_done_callback(lambda done: done.cancelled() or done.exception())

    def _remember(self, name: Name, owner: str) -> None:
        self._owners[name] = owner
        self._owners.move_to_end(name)
        if len(self._owners) > _MOST_REMEMBERED:
            self._owners.popitem(last=False)

    async def _require_lease(self) -> None:
        """Without it, what this node has may be out of date, so it does not even answer reads."""
        give_up = time.monotonic() + _RENEWAL_SECONDS
        while not self._node.members.lease.is_in_force:
            if time.monotonic() > give_up:
                raise unreachable()
            await asyncio.sleep(_FIRST_PAUSE)


class _Search:
    """Two clocks, of which one runs at a time."""

    def __init__(self) -> None:
        self.is_attaching = False
        self.obstacle = "it is being handed over, or the bucket is slow"
        self._spent = {False: 0.0, True: 0.0}
        self._since = time.monotonic()

    @property
    def finding_seconds(self) -> float:
        return self._spent[False] + (0 if self.is_attaching else time.monotonic() - self._since)

    def within(self, to_find: float, to_attach: float) -> asyncio.Timeout:
        self._allowed = {False: to_find, True: to_attach}
        self._timeout = asyncio.timeout(to_find)
        return self._timeout

    async def attaching(self) -> None:
        self._switch(is_attaching=True)

    def finding(self, obstacle: str) -> None:
        self.obstacle = obstacle
        self._switch(is_attaching=False)

    def _switch(self, *, is_attaching: bool) -> None:
        if is_attaching != self.is_attaching and not self._timeout.expired():
            self._spent[self.is_attaching] += (now := time.monotonic()) - self._since
            self.is_attaching, self._since = is_attaching, now
            left = self._allowed[is_attaching] - self._spent[is_attaching]
            self._timeout.reschedule(asyncio.get_running_loop().time() + left)


def is_about_this_node(error: BaseException) -> bool:
    """Then another may do better."""
    return isinstance(error, UnconfirmedError) or getattr(error, "_code", None) == "shutting_down"
