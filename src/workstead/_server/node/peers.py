"""Lines to the other nodes, under mutual TLS."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager

from workstead._fleet.lease import Member
from workstead._server.node.line import CutError, Line

_DIAL_SECONDS = 3.0
_MOST_IDLE = 32  # to one node


class Peers:
    def __init__(self, context: ssl.SSLContext) -> None:
        self._context = context
        self._idle: dict[str, list[Line]] = {}
        self._lines: set[Line] = set()

    @asynccontextmanager
    async def line_to(self, member: Member) -> AsyncIterator[Line]:
        """It is used again if the block leaves it `is_idle`."""
        idle = self._idle.setdefault(member.id, [])
        while idle and idle[-1].is_cut:
            self._drop(idle.pop())
        line = idle.pop() if idle else await self._dial(member)
        line.is_idle = False
        try:
            yield line
        finally:
            idle.append(line) if line.is_idle and len(idle) < _MOST_IDLE else self._drop(line)

    def keep_only(self, ids: Collection[str]) -> None:
        """A node that has stalled closes nothing, so this is what ends the wait for it."""
        self._idle = {id: lines for id, lines in self._idle.items() if id in ids}
        for line in [line for line in self._lines if line.peer not in ids]:
            self._drop(line)

    async def _dial(self, member: Member) -> Line:
        try:
            async with asyncio.timeout(min(_DIAL_SECONDS, member.lease / 2)):
                streams = await asyncio.open_connection(member.host, member.port, ssl=self._context)
        except OSError:
            raise CutError from None
        self._lines.add(line := Line(*streams, member.id))
        return line

    def _drop(self, line: Line) -> None:
        self._lines.discard(line)
        line.cut()
