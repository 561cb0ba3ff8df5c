"""Gives each request an id, a line in the log, and its place in the metrics."""

import itertools
import os
import re
import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from workstead._server.logs import Fields, Lines, this_request
from workstead._server.metrics import Metrics

_METHODS = frozenset(("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"))
_PART = r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}"
_WORKSPACE = re.compile(rf"/v1/workspaces/({_PART}/{_PART})(?:/|\Z)")
_NO_ANSWER = 499  # nginx's number for a caller who left first
_STATUS_OF = {"websocket.accept": 101, "websocket.close": 403}


class Observer:
    """It records a route's template and never the path, which may hold a signature or an agent's words."""

    def __init__(self, app: ASGIApp, metrics: Metrics, lines: Lines) -> None:
        self._app = app
        self._metrics = metrics
        self._lines = lines
        self._ids = map(f"{os.urandom(5).hex()}-{{:x}}".format, itertools.count(1))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        line: Fields = {"event": "request", "id": next(self._ids)}
        status, size, began, waited = _NO_ANSWER, 0, time.perf_counter(), 0.0

        async def observed(message: Message) -> None:
            nonlocal status, size, waited
            if not waited:
                status, waited = message.get("status") or _STATUS_OF[message["type"]], time.perf_counter() - began
                message["headers"] = [*(message.get("headers") or ()), (b"x-request-id", line["id"].encode())]
            size += len(message.get("body") or message.get("bytes") or b"")
            await send(message)

        this_request.set(line)
        self._metrics.under_way += 1
        try:
            await self._app(scope, receive, observed)
        except Exception:
            status, line["error"] = status if waited else 500, "internal"
            raise
        finally:
            self._metrics.under_way -= 1
            seconds = time.perf_counter() - began
            self._record(scope, line, status, size, seconds, waited or seconds)

    def _record(self, scope: Scope, line: Fields, status: int, size: int, seconds: float, waited: float) -> None:
        method = scope.get("method", "GET")
        line["method"] = method = method if method in _METHODS else "OTHER"
        line["route"] = route = getattr(scope.get("route"), "path_format", "none")
        line["status"], line["seconds"], line["bytes"] = status, round(seconds, 5), size
        if found := _WORKSPACE.match(scope["path"]):
            line["workspace"] = found[1]
        if token := scope.get("token"):
            line["token"] = token.name
        if client := scope.get("client"):
            line["client"] = client[0][:64]
        self._metrics.answered(method, route, status, waited)
        if code := line.get("error"):
            self._metrics.refusals.labels(code).inc()
        self._lines.write("error" if status == 500 or code == "internal" else "info", line)
