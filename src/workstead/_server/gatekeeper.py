"""What every request passes first, so that no route can forget it: its token, its scope, and the limits."""

import re
from contextlib import suppress

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from workstead._server.replies import failed
from workstead._server.service import Service
from workstead._server.tokens import is_root, require_reach
from workstead._wire.failures import refusal

TOKEN_PROTOCOL = "bearer."  # a browser's WebSocket can set no header but its subprotocols

# These take no bearer token: they hold nothing private, or check a signature or credentials of their own.
_PUBLIC = re.compile(r"/healthz|/openapi\.json|/links/.*|/git/.*")
_IN_A_WORKSPACE = re.compile(r"/v1/workspaces/([^/]*)/([^/]*)(/files/|/import$)?")
# What agents wrote is in most answers, so none may be taken for a page. A route can set its own.
_GUARDS = (
    (b"x-content-type-options", b"nosniff"),
    (b"content-security-policy", b"default-src 'none'; sandbox"),
    (b"cache-control", b"no-store"),
)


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
                present = {name for name, _ in message["headers"]}
                message["headers"] = [*message["headers"], *(each for each in _GUARDS if each[0] not in present)]
            await send(message)

        try:
            await self._app(scope, _bounded(receive, self._admit(scope)), guarded)
        except ClientDisconnect:
            return
        except Exception as error:
            if has_answered:
                raise
            await failed(error, self._service.home.path)(scope, receive, guarded)

    def _admit(self, scope: Scope) -> int:
        """Returns the most bytes that its body may have."""
        service, headers, place = self._service, Headers(scope=scope), _IN_A_WORKSPACE.match(scope["path"])
        if not _PUBLIC.fullmatch(scope["path"]):
            scope["secret"] = _secret(scope, headers)
            scope["token"] = token = service.tokens.recognise(scope["secret"])
            if not is_root(token):
                service.rates.take(token.id)
            if place:
                require_reach(token, place[1], place[2])
        most = service.settings.max_upload if place and place[3] else service.settings.max_body
        with suppress(KeyError):
            _require_within(int(headers["content-length"]), most)
        return most


def _secret(scope: Scope, headers: Headers) -> str:
    scheme, _, secret = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer" and secret.strip():
        return secret.strip()
    for protocol in scope.get("subprotocols", ()):
        if protocol.startswith(TOKEN_PROTOCOL):
            return str(protocol.removeprefix(TOKEN_PROTOCOL))
    raise refusal("unauthorized", "The request has no token. Give the server's, such as in $WORKSTEAD_TOKEN.")


def _bounded(receive: Receive, most: int) -> Receive:
    size = 0

    async def counting() -> Message:
        nonlocal size
        message = await receive()
        _require_within(size := size + len(message.get("body", b"")), most)
        return message

    return counting


def _require_within(size: int, most: int) -> None:
    if size > most:
        raise refusal("too_large", f"This request's body may have {most:,} bytes at most. Nothing was changed.")


def cause_of(error: HTTPException) -> BaseException:
    """The framework's own refusals, as Workstead's."""
    if error.status_code == 404:
        return refusal("not_found", "There is no such route. /openapi.json lists those there are.")
    if error.status_code == 405:
        return refusal("method_not_allowed", "This route does not take that method.")
    if hasattr(error.__cause__, "_code") and error.__cause__:  # raised while it read the body
        return error.__cause__
    return refusal("invalid_argument", "The body could not be read. Send a JSON object, in UTF-8.")
