"""What one node asks of all: each method has its other half below it, which every node runs for what it holds."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from starlette.datastructures import QueryParams
from starlette.types import Scope

from workstead import GcReport
from workstead._audit.metering import usage_from
from workstead._errors import Error
from workstead._fleet import heads
from workstead._fleet.collecting import NodeCollector
from workstead._home.names import Name
from workstead._server.e2b.access import SIGNED, signer_among
from workstead._server.node.line import CutError
from workstead._server.node.sandboxes import overdue
from workstead._server.replies import failure_of
from workstead._server.routes.listing import Detailed, Listed, described_here
from workstead._wire.values import decode, encode

if TYPE_CHECKING:
    from workstead._server.node.node import Node

_QUICK_SECONDS, _SLOW_SECONDS = 2.0, 10.0


class Errands:
    def __init__(self, node: "Node") -> None:
        self._node = node
        self._service = node.service

    async def do(self, kind: str, *arguments: Any) -> Any:
        halves: dict[str, Callable[..., Awaitable[Any]]] = {
            "revoked": self._revoked,
            "described": self._described,
            "signer": self._signer,
            "collect": self._collect,
        }
        return await halves[kind](*arguments)

    async def announce_revoked(self, key: str) -> None:
        """A node that does not hear this sees the notice in the bucket, at its next beat."""
        await self._ask_all(_QUICK_SECONDS, "revoked", key)

    async def _revoked(self, key: str) -> None:
        self._node.tokens.heed([key])

    async def described(self, names: Sequence[Name], queue: str, *, details: bool) -> list[Listed]:
        seconds, kind = (_SLOW_SECONDS, Detailed) if details else (_QUICK_SECONDS, Listed)
        answers = await self._ask_all(seconds, "described", list(map(str, names)), queue, details)
        held = {each["name"]: decode(kind, _with_lists(each)) for answer in answers.values() for each in answer or ()}
        others = [name for name in names if str(name) not in held]
        if details:
            held |= await self._service.turns.take(queue, lambda: dict(map(_from_head, self._heads_of(others))))
        return [held.get(str(name)) or Listed(str(name), "archived") for name in names]

    async def _described(self, names: Sequence[str], queue: str, details: bool) -> Any:
        held = [name for name in map(Name.parse, names) if self._node.cache.holdings.get(name)]
        return encode(await described_here(self._service, held, queue, details=details))

    async def signer_of(self, scope: Scope) -> Name | None:
        """A signed URL of E2B's names no sandbox."""
        self._service.rates.take(SIGNED)
        answers = await self._ask_all(_QUICK_SECONDS, "signer", scope["method"], scope["query_string"])
        return next((Name.parse(name) for name in answers.values() if name), None)

    async def _signer(self, method: str, query: bytes) -> str | None:
        awake = self._service.sandboxes.awake
        found = await self._service.turns.take(SIGNED, lambda: signer_among(awake, method, QueryParams(query)))
        return found and str(found[0].name)

    async def collect(self, keep_steps: int, keep_seconds: float, directory_bytes: int) -> GcReport:
        collector = NodeCollector(self._node.cache, keep_steps, keep_seconds, directory_bytes)
        total = await self._service.turns.take("", lambda: collector.run_unowned(overdue(self._node)))
        for id, answer in (await self._ask_all(None, "collect", keep_steps, keep_seconds, directory_bytes)).items():
            report = decode(GcReport, _with_lists(answer)) if answer else GcReport(skipped={id: "It did not answer."})
            for name in (each.name for each in fields(GcReport)):
                ours, theirs = getattr(total, name), getattr(report, name)
                setattr(total, name, ours | theirs if isinstance(ours, dict) else ours + theirs)
        return total

    async def _collect(self, *retention: Any) -> Any:
        return encode(await self._service.turns.take("", NodeCollector(self._node.cache, *retention).run))

    async def _ask_all(self, seconds: float | None, kind: str, *arguments: Any) -> dict[str, Any]:
        """By node, with None for one that did not answer."""
        node = self._node

        async def ask(id: str) -> Any:
            if id == node.members.id:
                return await self.do(kind, *arguments)
            with suppress(CutError, TimeoutError):
                if member := node.members.known(id):
                    async with asyncio.timeout(seconds), node.peers.line_to(member) as line:
                        await line.send("errand", id, kind, *arguments)
                        _, answer = await line.receive()
                        line.is_idle = True
                        return answer
            return None

        ids = [node.members.id, *node.members.ids()]
        return dict(zip(ids, await asyncio.gather(*map(ask, ids)), strict=True))

    def _heads_of(self, names: Sequence[Name]) -> list[tuple[Name, heads.Seen | str]]:
        home = self._service.home.path
        found = heads.read_all(self._node.bucket, names)
        return [(name, failure_of(each, home)[1].message if isinstance(each, Error) else each) for name, each in found]


def _from_head(found: tuple[Name, heads.Seen | str]) -> tuple[str, Detailed]:
    name, seen = str(found[0]), found[1]
    if isinstance(seen, str) or not seen.head.exists:
        return name, Detailed(name, "archived", None, None, seen if isinstance(seen, str) else "It was just deleted.")
    summary = seen.head.summary
    return name, Detailed(
        name, "archived", usage_from(summary["counters"], summary["bytes"]), summary["last_step"], None
    )


def _with_lists(value: Any) -> Any:
    """As JSON would have it."""
    if isinstance(value, dict):
        return {key: _with_lists(each) for key, each in value.items()}
    return list(map(_with_lists, value)) if isinstance(value, tuple) else value
