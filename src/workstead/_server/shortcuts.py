"""Calls the busiest routes directly, when a request is plain. Finding their arguments takes FastAPI as long as a read.

Any other request, and any with a mistake in it, goes the usual way, and so gets the usual answer.
"""

import json
from collections.abc import Iterable
from typing import Any, get_type_hints

from fastapi import APIRouter, Request, params
from fastapi.routing import APIRoute
from pydantic import TypeAdapter
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from workstead._home.names import Name
from workstead._server.headers import header
from workstead._server.visit import Visit

_ROUTES = ("read_file", "write_file", "start_run", "open_workspace")


class _Shortcut:
    """To a route that takes `visit`. Its parameters in the path and headers are strings, and the rest have defaults."""

    def __init__(self, route: APIRoute) -> None:
        hints = get_type_hints(route.endpoint, include_extras=True)
        assert (route.body_field is not None) == ("body" in hints)
        self.route = route
        self.takes_request = "request" in hints
        self.body = TypeAdapter[Any](hints["body"]) if "body" in hints else None
        self.headers = {
            name.replace("_", "-").encode(): name
            for name, hint in hints.items()
            if any(isinstance(note, params.Header) for note in getattr(hint, "__metadata__", ()))
        }


class Shortcuts:
    def __init__(self, app: ASGIApp, routers: Iterable[APIRouter]) -> None:
        self._usual = app
        self._by_method: dict[str, list[_Shortcut]] = {}
        routes = {route.name: route for router in routers for route in router.routes if isinstance(route, APIRoute)}
        for route in map(routes.__getitem__, _ROUTES):
            for method in route.methods or ():
                self._by_method.setdefault(method, []).append(_Shortcut(route))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and not scope["query_string"]:
            for shortcut in self._by_method.get(scope["method"], ()):
                if found := shortcut.route.path_regex.match(scope["path"]):
                    await self._take(shortcut, found.groupdict(), scope, receive, send)
                    return
        await self._usual(scope, receive, send)

    async def _take(
        self, shortcut: _Shortcut, given: dict[str, Any], scope: Scope, receive: Receive, send: Send
    ) -> None:
        scope["route"], request = shortcut.route, Request(scope, receive)
        if shortcut.body:
            content = await request.body()
            try:
                if content and header(scope, b"content-type") != "application/json":
                    raise ValueError
                given["body"] = shortcut.body.validate_python(json.loads(content) if content else None)
            except (ValueError, RecursionError):
                await self._usual(scope, replaying(content, receive), send)
                return
        if shortcut.takes_request:
            given["request"] = request
        for key, value in scope["headers"]:
            if key in shortcut.headers:
                given.setdefault(shortcut.headers[key], value.decode("latin-1"))
        visit = Visit(request, Name.parse(f"{given.pop('project')}/{given.pop('name')}"))
        response = await shortcut.route.endpoint(visit=visit, **given)
        await response(scope, receive, send)


def replaying(content: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": content}]

    async def received() -> Message:
        return unread.pop() if unread else await receive()

    return received
