"""The kinds of answer: JSON, an error, a stream, and server-sent events."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from fastapi import Response
from starlette.types import Receive, Scope, Send

from workstead._errors import Error, InvalidArgumentError
from workstead._server.logs import this_request
from workstead._wire.failures import Failure, describe, refusal
from workstead._wire.values import as_json, dumps

HEARTBEAT_SECONDS = 5.0  # keeps proxies from cutting a quiet stream, and is when its token is checked again
HEARTBEAT = b":\n\n"
EVENT_STREAM = "text/event-stream"
EVENT_HEADERS = {"content-type": EVENT_STREAM, "x-accel-buffering": "no"}


@dataclass(frozen=True)
class Failed:
    error: Failure


def reply(value: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(dumps(value), status, headers, "application/json")


def plain_reply(value: Any) -> Response:
    """For what is JSON's own types throughout, and so needs no walk."""
    return Response(as_json(value), media_type="application/json")


def warning_of(cautions: list[str]) -> dict[str, str]:
    """The header that carries what a local call would warn of."""
    return {"workstead-warning": quote(" ".join(cautions)[:1000], errors="backslashreplace")} if cautions else {}


def failure_of(error: BaseException, home: Path) -> tuple[int, Failure]:
    """With its HTTP status. It names no path of the host's home."""
    if isinstance(error, UnicodeError):
        error = InvalidArgumentError("The request has text that is not valid Unicode. Remove its lone surrogates.")
    elif isinstance(error, OverflowError):
        error = InvalidArgumentError("The request has a number that is too large. Give a smaller one.")
    unforeseen = refusal("internal", "The server failed. Its log has the cause.")
    status, failure = describe(error if isinstance(error, Error | OSError) else unforeseen)
    if line := this_request.get():
        line["error"] = failure.code
    if status == 500:
        logging.getLogger("workstead.server").error("A request failed.", exc_info=error)
    path = failure.path and failure.path.replace(f"{home}/", "(home)/")
    return status, replace(failure, message=failure.message.replace(f"{home}/", "(home)/"), path=path)


def failed(error: BaseException, home: Path) -> Response:
    status, failure = failure_of(error, home)
    extra = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}, 503: {"retry-after": "1"}}
    return reply(Failed(failure), status, extra.get(status))


def event(kind: str, value: Any, id: str | None = None) -> bytes:
    named = f"event: {kind}\n" if id is None else f"event: {kind}\nid: {id}\n"
    return b"%sdata: %s\n\n" % (named.encode(), dumps(value))


@dataclass(frozen=True)
class Head:
    status: int
    headers: Mapping[str, str]


class Streamed(Response):
    """From a generator that yields a `Head` and then bytes, and is always closed, so it may hold a lease.

    An error before the head is answered as any other. One after it cuts the connection, so it never reads as the end.
    """

    def __init__(self, parts: AsyncGenerator[Head | bytes, None]) -> None:
        super().__init__()
        self._parts = parts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        sending, watching = asyncio.create_task(self._send(send)), asyncio.create_task(_until_gone(receive))
        try:
            await asyncio.wait([sending, watching], return_when=asyncio.FIRST_COMPLETED)
        finally:
            watching.cancel()
            sending.cancel()
            await asyncio.wait([sending])
        if not sending.cancelled():
            sending.result()

    async def _send(self, send: Send) -> None:
        async with aclosing(self._parts) as parts:
            async for part in parts:
                if isinstance(part, Head):
                    headers = [(name.encode(), value.encode()) for name, value in part.headers.items()]
                    await send({"type": "http.response.start", "status": part.status, "headers": headers})
                else:
                    await send({"type": "http.response.body", "body": part, "more_body": True})
        await send({"type": "http.response.body"})


async def _until_gone(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        continue
