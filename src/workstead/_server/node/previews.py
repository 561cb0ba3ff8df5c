"""A preview's connection, carried byte for byte to the node that has the container."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import h11
from starlette.types import Message, Receive, Send

from workstead._fleet.holdings import Holding
from workstead._home.names import Name
from workstead._server.node.line import Line
from workstead._server.node.relay import pass_on
from workstead._server.node.targets import Target
from workstead._server.previews.relay import BROKEN, Peer

if TYPE_CHECKING:
    from workstead._server.node.node import Node

PREVIEW = "preview"  # in place of ASGI's `http`


async def route_preview(node: "Node", name: Name, visitor: Peer, here: Callable[[], Awaitable[None]]) -> None:
    """`visitor` has sent its head. Raises `CutError` if the answer is cut short."""
    unsent = [bytes(visitor.opening)]

    async def receive() -> Message:
        with suppress(OSError):
            if data := unsent.pop() if unsent else await visitor.read():
                return {"type": "bytes", "body": data}
        return {"type": "http.disconnect"}

    async def send(message: Message) -> None:
        await visitor.write(message["body"])

    async with node.locator.reach(Target(name, "files")) as place:
        await (pass_on(place, {"type": PREVIEW}, receive, send) if isinstance(place, Line) else here())


async def answer_preview(node: "Node", holding: Holding, receive: Receive, send: Send) -> bool:
    """Returns whether the answer was whole."""
    with suppress(*BROKEN):
        answering = node.service.previews.answer(_Relayed(receive, send), is_routed=True)
        return await node.departures.serving(holding, answering, is_a_read=True)
    return False


class _Relayed(Peer):
    def __init__(self, receive: Receive, send: Send) -> None:
        self._start(h11.SERVER)
        self._receive = receive
        self._send = send

    async def write(self, data: bytes) -> None:
        await self._send({"type": "bytes", "body": data})

    async def _read(self) -> bytes:
        return bytes((await self._receive()).get("body", b""))
