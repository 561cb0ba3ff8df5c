"""Answers the other nodes."""

import asyncio
import logging
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

from starlette.types import ASGIApp, Receive, Scope, Send

from workstead._errors import Error
from workstead._fleet.holdings import Holding
from workstead._home.names import Name
from workstead._server.node.line import CutError, Line
from workstead._server.node.locator import is_about_this_node
from workstead._server.node.previews import PREVIEW, answer_preview
from workstead._server.node.relay import take_up
from workstead._server.node.targets import Target
from workstead._server.replies import failure_of
from workstead._wire.values import encode

if TYPE_CHECKING:
    from workstead._server.node.node import Node

_HANDSHAKE_SECONDS = 10.0


class Porter:
    def __init__(self, node: "Node", app: ASGIApp) -> None:
        self._node = node
        self._app = app
        self._attending: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def serving(self, listener: socket.socket, context: ssl.SSLContext) -> AsyncIterator[None]:
        server = await asyncio.start_server(
            self._accept, sock=listener.dup(), ssl=context, ssl_handshake_timeout=_HANDSHAKE_SECONDS, backlog=4096
        )
        try:
            yield
        finally:
            server.close()
            for task in self._attending:
                task.cancel()
            await asyncio.gather(*self._attending, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._attending.add(task := asyncio.create_task(self._attend(Line(reader, writer))))
        task.add_done_callback(self._attending.discard)

    async def _attend(self, line: Line) -> None:
        try:
            with suppress(CutError):
                while True:
                    match await line.receive():
                        case "offer", id, name, needs if id == self._node.members.id:
                            await self._consider(line, Target(Name.parse(name), needs))
                        case "errand", id, kind, *arguments if id == self._node.members.id:
                            await line.send("answer", await self._node.errands.do(kind, *arguments))
                        case _:  # for whoever had this address before
                            return
        except Exception:
            logging.getLogger("workstead.server").exception("Another node's request failed.")
        finally:
            line.cut()

    async def _consider(self, line: Line, target: Target) -> None:
        async with AsyncExitStack() as held:
            try:
                found = await self._node.locator.settle(target, held, partial(line.send, "attaching"))
            except CutError:
                raise
            except (Error, OSError) as error:
                failure = encode(failure_of(error, self._node.service.home.path)[1])
                await (line.send("elsewhere") if is_about_this_node(error) else line.send("failed", failure))
                return
            if isinstance(found, Holding):
                await line.send("ready")
                await take_up(line, partial(self._serve, found))
            else:
                await line.send("elsewhere" if found else "absent")

    async def _serve(self, holding: Holding, scope: Scope, receive: Receive, send: Send) -> bool:
        # The wait for `go` may have been a stall, through which the lease ran out.
        if holding.tenure.is_over or not self._node.members.lease.is_in_force:
            return False
        if scope["type"] == PREVIEW:
            return await answer_preview(self._node, holding, receive, send)
        scope["holding"] = holding
        await asyncio.ensure_future(self._app(scope, receive, send))  # in a context of its own
        return True
