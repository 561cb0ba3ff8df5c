"""The second listener. It has none of the API's routes, and takes none of its tokens."""

import asyncio
import socket
import struct
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

import h11

from workstead._errors import Error
from workstead._fs.last_use import note_use
from workstead._home.links import sweep_links
from workstead._home.names import Name
from workstead._server.hosted import Hosted, Occupant
from workstead._server.previews.messages import Answered, Asked, for_the_visitor, refused
from workstead._server.previews.origins import Origins
from workstead._server.previews.passes import Pass, Passes, name_in
from workstead._server.previews.relay import BROKEN, Peer, relay
from workstead._server.replies import failure_of
from workstead._server.tokens import PREFIX
from workstead._workspace.exposing import ports_of

if TYPE_CHECKING:
    from workstead._server.service import Service

_VISITOR = Occupant("preview", None)
_MOST_CONNECTIONS = 128  # to one workspace
_HEAD_SECONDS = 10.0
_PATIENCE = 2.0  # for a server that is starting, or starting again
_RETRY_PAUSE = 0.05
_LINGER_SECONDS = 2.0
_CHECK_SECONDS = 1.0
_SWEEP_SECONDS = 60.0


class Previews:
    def __init__(self, service: "Service") -> None:
        self._service = service
        self.passes = Passes(service.layout)
        self.origins = Origins(self.passes, service.settings.preview_url, service.settings.url)
        self.listener: socket.socket | None = None
        self._attending: set[asyncio.Task[None]] = set()
        self._visits: dict[Name, dict[asyncio.Task[None], Pass]] = {}

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        server = self.listener and await asyncio.start_server(self._accept, sock=self.listener.dup(), backlog=4096)
        chores = [asyncio.create_task(self._keep_checking()), asyncio.create_task(self._keep_sweeping())]
        try:
            yield
        finally:
            if server:
                server.close()
            for task in (tasks := [*chores, *self._attending]):
                task.cancel()
            await asyncio.wait(tasks)

    def end_lapsed(self, name: Name) -> None:
        """Cut the connections whose pass has expired or been revoked."""
        visits = self._visits.get(name, {})
        lapsed = {held for held in set(visits.values()) if not self.passes.is_in_force(held)}
        for task, held in visits.items():
            if held in lapsed:
                task.cancel()

    async def _keep_checking(self) -> None:
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            for name in self._visits:
                with suppress(OSError):
                    self.end_lapsed(name)

    async def _keep_sweeping(self) -> None:
        while True:
            with suppress(OSError):  # gc does it too, and reports its failures
                await self._service.turns.at_once(partial(sweep_links, self._service.layout))
            await asyncio.sleep(_SWEEP_SECONDS)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._attending.add(task := asyncio.create_task(self._attend(Peer(h11.SERVER, reader, writer))))
        task.add_done_callback(self._attending.discard)

    async def _attend(self, visitor: Peer) -> None:
        is_whole = False
        try:
            with suppress(*BROKEN):
                await self.answer(visitor)
                is_whole = True
                # Closing on unread bytes would reset the connection, and lose the answer.
                if not visitor.writer.is_closing():
                    visitor.writer.write_eof()
                    await asyncio.wait_for(visitor.until_gone(), _LINGER_SECONDS)
        finally:
            if is_whole:
                visitor.writer.close()
            elif not visitor.writer.is_closing():
                _reset(visitor.writer)

    async def answer(self, visitor: Peer, *, is_routed: bool = False) -> None:
        request = await asyncio.wait_for(visitor.receive(), _HEAD_SECONDS)
        if not isinstance(request, h11.Request):
            return
        try:
            await (self._pass_on if is_routed else self._route)(visitor, Asked(request))
        except Answered as answer:
            await visitor.send(answer.head)
            await visitor.send(h11.Data(b"" if request.method == b"HEAD" else answer.body))

    async def _route(self, visitor: Peer, asked: Asked) -> None:
        node, names = self._service.node, filter(None, map(name_in, asked.in_query[-1:] or asked.in_cookies))
        if not (node and (name := next(names, None))):
            await self._pass_on(visitor, asked)
            return
        try:
            await node.route_preview(name, visitor, partial(self._pass_on, visitor, asked))
        except Error as error:
            raise self._refusal_for(error) from None

    async def _pass_on(self, visitor: Peer, asked: Asked) -> None:
        held, origin, added = self.origins.admit(asked)
        if len(self._visits.get(held.name, ())) >= _MOST_CONNECTIONS:
            raise refused(503, f"This workspace's previews have {_MOST_CONNECTIONS} connections open. Close some.")
        task = asyncio.current_task()
        assert task
        (visits := self._visits.setdefault(held.name, {}))[task] = held
        try:
            server = Peer(h11.CLIENT, *await asyncio.open_connection(sock=await self._dial(held)))
            visitor.on_traffic = server.on_traffic = partial(note_use, self._service.layout.folder(held.name))
            try:
                request = asked.for_the_agent(self.origins.scheme, self._is_token)
                await relay(visitor, server, request, lambda head: for_the_visitor(head, asked, origin, added))
            finally:
                server.writer.transport.abort()
        finally:
            del visits[task]
            if not visits:
                del self._visits[held.name]

    async def _dial(self, held: Pass) -> socket.socket:
        """Straight into the container, so the host has no port that leads there without a credential."""
        service, give_up = self._service, time.monotonic() + _PATIENCE
        reason = f"Nothing listens on port {held.port} in the container. Start the server there, and try again."
        try:
            async with service.lease(held.name, _VISITOR) as ws:
                queue = f"previews of {held.name.project}"  # so that visitors do not hold up its agents
                while not (found := await service.turns.take(queue, partial(_connect, ws, held.port))):
                    if time.monotonic() >= give_up:
                        note = ws._ledger.recorder.note
                        await service.turns.take(queue, partial(note, "inbound", str(held.port), "error", None, reason))
                        raise refused(502, reason)
                    await asyncio.sleep(_RETRY_PAUSE)
                return found
        except (Error, OSError) as error:
            raise self._refusal_for(error) from None

    def _refusal_for(self, error: Exception) -> Answered:
        status, failure = failure_of(error, self._service.home.path)
        return refused(status, failure.message)

    def _is_token(self, secret: str) -> bool:
        """One that has expired counts too, and so does another server's."""
        with suppress(Error):
            return secret.startswith(PREFIX) or bool(self._service.tokens.recognise(secret))
        return False


def _connect(ws: Hosted, port: int) -> socket.socket | None:
    if found := ports_of(ws.runtime)._dial(port):
        ws._ledger.recorder.note("inbound", str(port))
    return found


def _reset(writer: asyncio.StreamWriter) -> None:
    """An answer that ends where its connection does must not look whole."""
    with suppress(OSError, ValueError):
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    writer.transport.abort()
