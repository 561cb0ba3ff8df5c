"""E2B's SDK loses an answer that comes while it is still sending. So a refusal waits a little for the request's end."""

import asyncio
from contextlib import suppress

from starlette.types import Message, Receive, Scope, Send

from workstead._server.headers import header

_MOST_SECONDS = 2.0
_MOST_BYTES = 16 << 20  # read and dropped


def hearing_out(scope: Scope, receive: Receive, send: Send) -> tuple[Receive, Send]:
    is_over = bool(header(scope, b"expect"))  # such a caller waits to be asked for its body

    async def received() -> Message:
        nonlocal is_over
        is_over = not (message := await receive()).get("more_body")
        return message

    async def sent(message: Message) -> None:
        if message["type"] == "http.response.start" and message["status"] >= 400:
            room = _MOST_BYTES
            with suppress(TimeoutError):
                async with asyncio.timeout(_MOST_SECONDS):
                    while not is_over and room > 0:
                        room -= len((await received()).get("body", b""))
        await send(message)

    return received, sent
