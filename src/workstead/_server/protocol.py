"""uvicorn's HTTP, with two costs of every request taken out."""

import asyncio
from typing import Any, cast

from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_SMALL_BODY = 64 << 10
_FORWARDED = frozenset((b"x-forwarded-for", b"x-forwarded-proto"))


class Http(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(cast(asyncio.Transport, _Joining(transport)))


class _Joining:
    """A transport that sends an answer's head together with its body, so that the caller is woken once."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._head = b""

    def __getattr__(self, name: str) -> Any:
        self._flush()
        return getattr(self._transport, name)

    def is_closing(self) -> bool:
        return self._transport.is_closing()

    def write(self, data: bytes) -> None:
        if self._head and len(data) <= _SMALL_BODY:
            head, self._head = self._head, b""
            self._transport.write(head + data)
        elif not self._head and data[:13] == b"HTTP/1.1 200 ":
            self._head = bytes(data)
            asyncio.get_running_loop().call_soon(self._flush)  # a stream's body may be long in coming
        else:
            self._flush()
            self._transport.write(data)

    def _flush(self) -> None:
        head, self._head = self._head, b""
        if head and not self._transport.is_closing():
            self._transport.write(head)


def behind_proxies(app: ASGIApp, trusted: list[str] | str) -> ASGIApp:
    """Believes `X-Forwarded-*` from those addresses. uvicorn would parse the caller's even with no such header."""
    believing = cast(ASGIApp, ProxyHeadersMiddleware(cast(Any, app), trusted))

    async def either(scope: Scope, receive: Receive, send: Send) -> None:
        is_forwarded = not _FORWARDED.isdisjoint(dict(scope.get("headers", ())))
        await (believing if is_forwarded else app)(scope, receive, send)

    return either
