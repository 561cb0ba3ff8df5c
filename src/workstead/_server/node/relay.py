"""A request's ASGI messages, carried between the node that took it and the owner. So streams need nothing special."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from starlette.types import Message, Receive, Scope, Send

from workstead._server.node.line import CutError, Line

_OF_THE_REQUEST = (
    *("type", "asgi", "http_version", "method", "scheme", "path", "raw_path", "query_string", "root_path"),
    *("headers", "client", "server", "subprotocols", "extensions", "preview_port"),
)


async def pass_on(line: Line, scope: Scope, receive: Receive, send: Send) -> None:
    """Over a line whose node has said that it is ready. Raises `CutError` unless that sees it through."""

    async def pump() -> None:
        with suppress(CutError):
            while True:
                await line.send("in", message := await receive())
                if _is_last(message):
                    return

    await line.send("go", {key: scope[key] for key in _OF_THE_REQUEST if key in scope})
    pumping = asyncio.create_task(pump())
    try:
        while (frame := await line.receive())[0] == "out":
            await send(frame[1])
    finally:
        pumping.cancel()
        await asyncio.gather(pumping, return_exceptions=True)
    with suppress(CutError):
        await line.send("end")
        line.is_idle = True
    if not frame[1]:
        raise CutError


async def take_up(line: Line, serve: Callable[[Scope, Receive, Send], Awaitable[bool]]) -> None:
    """The owner's end. Nothing is done before `go`, so until then the other node may safely try elsewhere."""
    _, described = await line.receive()
    scope: dict[str, Any] = described | {"headers": list(described.get("headers", ()))}
    is_socket, last = scope["type"] == "websocket", None

    async def receive() -> Message:
        nonlocal last
        if last:
            return last
        try:
            message: Message = (await line.receive())[1]
        except CutError:
            message = {"type": "websocket.disconnect", "code": 1006} if is_socket else {"type": "http.disconnect"}
        last = message if _is_last(message) else None
        return message

    async def send(message: Message) -> None:
        with suppress(*[] if is_socket else [CutError]):  # as ASGI servers treat a client that has left
            await line.send("out", message)

    await line.send("done", await serve(scope, receive, send))
    while (await line.receive())[0] != "end":
        continue


def _is_last(message: Message) -> bool:
    return str(message["type"]).endswith(".disconnect")
