"""What every request passes in a fleet: it is served here if this node owns its workspace, and else passed on."""

import asyncio
import re
from types import SimpleNamespace
from typing import TYPE_CHECKING

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from workstead._audit import totals
from workstead._errors import Error
from workstead._fleet.holdings import Holding
from workstead._server.e2b.access import is_for_e2b
from workstead._server.logs import this_request
from workstead._server.node.line import CutError, Line
from workstead._server.node.relay import pass_on
from workstead._server.node.targets import fetch_keys_of_sandbox, fetch_token_of, target_of, unless_only_opening
from workstead._wire.failures import refusal

if TYPE_CHECKING:
    from workstead._server.node.node import Node

_PASSED_ON = SimpleNamespace(path_format="passed on")  # in place of a route, for the log and the metrics
_OF_A_RUN = re.compile(r"/v1/workspaces/[^/]+/[^/]+/runs/.")  # it can be watched and steered with no bucket
_IN_DOUBT = "The call may or may not have taken effect: look, such as in history.steps(), before you repeat it."


class Router:
    def __init__(self, app: ASGIApp, node: "Node") -> None:
        self._app = app
        self._node = node

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        has_answered = False

        async def watched(message: Message) -> None:
            nonlocal has_answered
            has_answered = True
            await send(message)

        try:
            if await self._route(scope, receive, watched):
                return
            failure: Exception = refusal(
                "owner_lost", f"The workspace's owner went away before it answered. {_IN_DOUBT}"
            )
        except (Error, OSError) as error:
            failure = error
        except asyncio.CancelledError:
            if not self._node.service.stopping.is_set():
                raise
            failure = refusal("owner_lost", f"This node shut down before the owner had answered. {_IN_DOUBT}")
        # An answer that has begun is left unfinished, which cuts the connection. The gatekeepers word any other.
        if not has_answered:
            scope["refusal"] = failure
            await self._app(scope, receive, send)

    async def _route(self, scope: Scope, receive: Receive, send: Send) -> bool:
        """Returns whether it was seen through."""
        if holding := scope.get("holding"):  # another node has passed it on
            await fetch_token_of(self._node, scope)
            return await self._serve(holding, scope, receive, send)
        if target := await target_of(self._node, scope):
            try:
                target, receive = await unless_only_opening(target, scope, receive)
            except ClientDisconnect:
                return True
            async with self._node.locator.reach(target) as place:
                if isinstance(place, Holding):
                    return await self._serve(place, scope, receive, send)
                if place:
                    return await self._pass_on(place, scope, receive, send)
        await self._app(scope, receive, send)
        return True

    async def _serve(self, holding: Holding, scope: Scope, receive: Receive, send: Send) -> bool:
        owner = b"workstead-owner", f"{holding.tenure.head.epoch} {holding.tenure.node}".encode()

        async def signed(message: Message) -> None:
            if message["type"] == "http.response.start" and "token" in scope:
                message["headers"] = [*message["headers"], owner]
            await send(message)

        async def serve() -> None:
            if holding.replica.is_in_doubt and not _OF_A_RUN.match(scope["path"]):
                await self._node.service.turns.take(holding.name.project, holding.replica.settle)
            if is_for_e2b(scope):
                await fetch_keys_of_sandbox(self._node, holding.name)
            await self._app(scope, receive, signed)

        return await self._node.departures.serving(holding, serve(), is_a_read=_is_a_read(scope))

    async def _pass_on(self, line: Line, scope: Scope, receive: Receive, send: Send) -> bool:
        noted = this_request.get() or {}

        async def relabelled(message: Message) -> None:
            """The caller gets this node's request id, whose line in the log names the owner's."""
            if headers := message.get("headers"):
                noted["owner_id"] = next((value.decode() for name, value in headers if name == b"x-request-id"), "")
                message["headers"] = [each for each in headers if each[0] != b"x-request-id"]
            await send(message)

        totals.count("passed_on", 1)
        scope["route"], noted["owner"] = _PASSED_ON, line.peer
        if listener := self._node.service.previews.listener:
            scope["preview_port"] = listener.getsockname()[1]
        try:
            passing = pass_on(line, scope, receive, relabelled)
            return await self._node.departures.serving(None, passing, is_a_read=_is_a_read(scope))
        except CutError:
            return False


def _is_a_read(scope: Scope) -> bool:
    return scope.get("method", "GET") in ("GET", "HEAD")
