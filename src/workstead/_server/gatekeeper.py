"""What every request passes first, so that no route can forget it: its token, its scope, and the limits."""

import asyncio
import re
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from workstead._errors import Error
from workstead._server.headers import header
from workstead._server.json_bound import MOST_VALUES, JsonBound
from workstead._server.replies import failed, failure_of
from workstead._server.service import Service
from workstead._server.tokens import handle_of, is_root, require_reach
from workstead._wire.failures import refusal
from workstead._wire.tokens import Token

TOKEN_PROTOCOL = "bearer."  # a browser's WebSocket can set no header but its subprotocols

# These take no bearer token: they hold nothing private, or check a signature or credentials of their own.
_PUBLIC = re.compile(r"/|/console/[^/]*|/healthz|/openapi\.json|/links/.*|/git/.*")
_IN_A_WORKSPACE = re.compile(r"/v1/workspaces/([^/]*)/([^/]*)(/files/|/import$)?")
_NOT_JSON = re.compile(r"/v1/workspaces/[^/]*/[^/]*/(files/|import$|runs/[^/]*/stdin$)|/git/")
_HELD_BY_AN_UPLOAD = 1 << 20  # the rest has gone to the disk
# What agents wrote is in most answers, so none may be taken for a page. A route can set its own.
_GUARDS = (
    (b"x-content-type-options", b"nosniff"),
    (b"content-security-policy", b"default-src 'none'; sandbox"),
    (b"cache-control", b"no-store"),
)


class Ticket(NamedTuple):
    """Who sent a request, and what kind of body it may have."""

    token: Token | None  # None on a public route
    project: str  # the one that it names, if any
    is_upload: bool
    is_json: bool


class Gatekeeper:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app = app
        self._service = service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        has_answered = False

        async def guarded(message: Message) -> None:
            nonlocal has_answered
            has_answered = True
            if message["type"] == "http.response.start":
                present = dict(message["headers"])
                message["headers"] = [*message["headers"], *[each for each in _GUARDS if each[0] not in present]]
            await send(message)

        try:
            if refused := scope.get("refusal"):  # on the way to its owner, in a fleet
                raise refused
            with ExitStack() as held:
                ticket = await self._identify(scope)
                check = self._admit(scope, ticket, held)
                check(int(header(scope, b"content-length", "0")))
                await self._app(scope, _bounded(receive, check, ticket.is_json), guarded)
        except ClientDisconnect:
            return
        except asyncio.CancelledError:
            if not self._service.stopping.is_set():
                raise
            if not has_answered:  # not `shutting_down`, which says that nothing was done
                cut = refusal("unavailable", "The server shut down during this request. Check whether it was done.")
                await self._failed(cut, scope)(scope, receive, guarded)
        except Exception as error:
            if not has_answered:
                await self._failed(error, scope)(scope, receive, guarded)
            elif isinstance(error, Error):  # the answer is left unfinished, which cuts the connection
                failure_of(error, self._service.home.path)
            else:
                raise

    async def _identify(self, scope: Scope) -> Ticket:
        token, place = None, _IN_A_WORKSPACE.match(scope["path"])
        if not _PUBLIC.fullmatch(scope["path"]):
            scope["token"] = token = self._service.tokens.recognise(secret := secret_of(scope))
            scope["secret"], scope["handle"] = secret, handle_of(secret)
            if place:
                require_reach(token, place[1], place[2])
        return Ticket(token, place[1] if place else "", bool(place and place[3]), not _NOT_JSON.match(scope["path"]))

    def _failed(self, error: Exception, scope: Scope) -> Response:
        return failed(error, self._service.home.path)

    def _admit(self, scope: Scope, ticket: Ticket, held: ExitStack) -> Callable[[int], None]:
        """Returns a check of how large its body is known to be."""
        service, token, is_upload, hold = self._service, ticket.token, ticket.is_upload, None
        scope["recognised_at"] = time.monotonic()
        if token and not is_root(token):
            service.rates.take(token.id)
            hold = held.enter_context(service.loads.carrying(token.project or ticket.project))
        most = service.settings.max_upload if is_upload else service.settings.max_body

        def check(size: int) -> None:
            if size > most:
                raise refusal("too_large", f"This request's body may have {most:,} bytes at most. Nothing was changed.")
            if hold:
                hold(min(size, _HELD_BY_AN_UPLOAD) if is_upload else size)

        return check


def secret_of(scope: Scope) -> str:
    scheme, _, secret = header(scope, b"authorization").partition(" ")
    if scheme.lower() == "bearer" and secret.strip():
        return secret.strip()
    for protocol in scope.get("subprotocols", ()):
        if protocol.startswith(TOKEN_PROTOCOL):
            return str(protocol.removeprefix(TOKEN_PROTOCOL))
    raise refusal("unauthorized", "The request has no token. Give the server's, such as in $WORKSTEAD_TOKEN.")


def _bounded(receive: Receive, check: Callable[[int], None], is_json: bool) -> Receive:
    size, values = 0, JsonBound() if is_json else None

    async def counting() -> Message:
        nonlocal size
        message = await receive()
        check(size := size + len(piece := message.get("body", b"")))
        if values and (size > MOST_VALUES or message.get("more_body")):
            values.feed(piece)
        return message

    return counting


def cause_of(error: HTTPException) -> BaseException:
    """The framework's own refusals, as Workstead's."""
    if error.status_code == 404:
        return refusal("not_found", "There is no such route. /openapi.json lists those there are.")
    if error.status_code == 405:
        return refusal("method_not_allowed", "This route does not take that method.")
    if hasattr(error.__cause__, "_code") and error.__cause__:  # raised while it read the body
        return error.__cause__
    return refusal("invalid_argument", "The body could not be read. Send a JSON object, in UTF-8.")
