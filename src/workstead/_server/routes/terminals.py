"""A run's terminal over a WebSocket."""

import asyncio
import json
from contextlib import aclosing, suppress
from typing import Any

from fastapi import WebSocket, WebSocketDisconnect

from workstead._errors import ClosedError, Error, InvalidArgumentError
from workstead._runtime.run import Run
from workstead._server.follower import Follower
from workstead._server.replies import failure_of
from workstead._server.routes.runs import find_run
from workstead._server.runs import Kept
from workstead._server.visit import Visit, Visiting, workspace_router
from workstead._wire.values import dumps

router = workspace_router("runs")

_LONGEST_ORDER = 1000
_PROTOCOL = "workstead"  # a browser that offers its token as a subprotocol must be answered with another


@router.websocket("/runs/{id}/terminal")
async def terminal(visit: Visiting, socket: WebSocket, id: str, after: int = 0) -> None:
    """Binary messages are keys and output. Text ones are JSON: `resize` or `signal` in, `result` or `error` out."""
    kept = await find_run(visit, id, steering=True)
    follower = Follower(f"{after}-0")
    await socket.accept(_PROTOCOL if _PROTOCOL in socket.scope.get("subprotocols", ()) else None)
    showing = asyncio.create_task(_show(visit, socket, kept, follower))
    typing = asyncio.create_task(_type(visit, socket, kept))
    try:
        await asyncio.wait([showing, typing], return_when=asyncio.FIRST_COMPLETED)
    finally:
        showing.cancel()
        typing.cancel()
        await asyncio.gather(showing, typing, return_exceptions=True)


async def _show(visit: Visit, socket: WebSocket, kept: Kept, follower: Follower) -> None:
    try:
        async with aclosing(follower.follow(visit, kept)) as events:
            async for event in events:
                if event:
                    await socket.send_bytes(event.data)
        await _say(socket, "result", kept.run.result(0))
    except (Error, OSError) as error:
        await _say(socket, "error", failure_of(error, visit.service.home.path)[1])
    await socket.close()


async def _type(visit: Visit, socket: WebSocket, kept: Kept) -> None:
    with suppress(WebSocketDisconnect):
        while (message := await socket.receive())["type"] != "websocket.disconnect":
            try:
                visit.require_token_in_force()  # `_show` cannot, while it waits for a client that does not read
                if (keys := message.get("bytes")) is not None:
                    await kept.write(visit.service.turns, keys)
                else:
                    await visit.work(lambda: _obey(kept.run, message["text"]))
            except ClosedError:  # it has ended, and its result is on the way
                continue
            except Error as error:
                await _say(socket, "error", failure_of(error, visit.service.home.path)[1])


def _obey(run: Run, text: str) -> None:
    order = None
    with suppress(ValueError, RecursionError):
        order = json.loads(text[:_LONGEST_ORDER])
    match order:
        case {"resize": [rows, columns]}:
            run.resize(rows, columns)
        case {"signal": int() | str() as signal}:
            run.kill(signal)
        case _:
            raise InvalidArgumentError('Send keys as binary, and as text {"resize": [24, 80]} or {"signal": "INT"}.')


async def _say(socket: WebSocket, kind: str, value: Any) -> None:
    await socket.send_text(dumps({kind: value}).decode())
