"""Who is calling, and for which sandbox."""

import hmac
import re
import secrets
import time
from base64 import b64decode, b64encode
from contextlib import suppress
from hashlib import sha256
from typing import Annotated

from fastapi import Depends, Request, Response
from starlette.datastructures import Headers, QueryParams
from starlette.types import Scope

from workstead._errors import AccessError
from workstead._server.e2b.failures import E2bError, no_sandbox, not_running, told_of, unsupported
from workstead._server.e2b.protocol import STREAM, whole_stream
from workstead._server.e2b.records import name_of
from workstead._server.e2b.sandboxes import DEFAULT_TIMEOUT, Sandbox
from workstead._server.gatekeeper import Gatekeeper, Ticket
from workstead._server.replies import reply
from workstead._server.tokens import PREFIX, Tokens, handle_of, require_reach
from workstead._server.visit import Caller, Visit
from workstead._wire.failures import refusal

_RPC = re.compile(r"/(process\.Process|filesystem\.Filesystem)/.*")
_IN_A_SANDBOX = re.compile(rf"/health|/files(/.*)?|{_RPC.pattern}")
_CONTROL = re.compile(r"(/v[23])?/(sandboxes|templates|snapshots|volumes|secrets|events)(/.*)?")
_UPLOADS = ("/files", "/process.Process/StreamInput")
SIGNED = "signed URLs"  # they name no sandbox, so they share one allowance and one queue


def is_for_e2b(scope: Scope) -> bool:
    if scope["type"] != "http" or (path := scope["path"]).startswith("/v1/"):
        return False
    is_known = _IN_A_SANDBOX.fullmatch(path) or _CONTROL.fullmatch(path)
    return bool(is_known) or any(name in (b"x-api-key", b"e2b-sandbox-id") for name, _ in scope["headers"])


def sandbox_named_in(scope: Scope, headers: Headers) -> str:
    """By a request that is for the inside of one."""
    id = headers.get("e2b-sandbox-id") or headers.get("x-access-token", "").rpartition("~")[0]
    return "" if _CONTROL.fullmatch(scope["path"]) else id  # older SDKs send the id there too


def key_in(headers: Headers, tokens: Tokens) -> str:
    """Some SDKs send only keys that begin as E2B's do, so `e2b_` may stand for a token's `wst_`."""
    key = headers.get("x-api-key") or headers.get("authorization", "").removeprefix("Bearer ")
    if key.startswith("e2b_"):
        try:
            tokens.recognise(key)  # the admin's may really begin so
        except AccessError:
            return key.replace("e2b_", PREFIX, 1)
    return key


def signer_among(sandboxes: list[Sandbox], method: str, query: QueryParams) -> tuple[Sandbox, str] | None:
    """The one whose access token signed a URL, and the handle of the key that got that token."""
    start = f"{query.get('path', '')}:{'read' if method == 'GET' else 'write'}:{query.get('username', '')}:"
    end = "" if (expiry := query.get("signature_expiration")) is None else f":{expiry}"
    given = query.get("signature", "").encode()
    for sandbox in sandboxes if given else ():
        for handle, secret in sandbox.record.access.items():
            signed = b64encode(sha256(f"{start}{secret}{end}".encode()).digest()).rstrip(b"=")
            if hmac.compare_digest(given, b"v1_" + signed):
                return sandbox, handle
    return None


def new_access_token(sandbox: Sandbox) -> str:
    """It names its sandbox, because after `Sandbox.connect` older SDKs send nothing else that does."""
    return f"{sandbox.id}~{secrets.token_hex(32)}"


class Doorkeeper(Gatekeeper):
    """An access token stands for the API key that got it, within one sandbox, and ends with that key."""

    async def _identify(self, scope: Scope) -> Ticket:
        service, headers = self._service, Headers(scope=scope)
        if id := sandbox_named_in(scope, headers):
            scope["sandbox"], scope["handle"] = self._by_access_token(id, headers)
        elif scope["path"] == "/files":
            scope["sandbox"], scope["handle"] = await self._by_signature(scope)
        elif _IN_A_SANDBOX.fullmatch(scope["path"]):
            raise refusal("unauthorized", "Name the sandbox in E2b-Sandbox-Id, and give its token in X-Access-Token.")
        elif key := key_in(headers, service.tokens):
            service.tokens.recognise(key)
            scope["handle"] = handle_of(key)
        else:
            raise refusal("unauthorized", "The request has no key. Set E2B_API_KEY to a token of this server.")
        if ("sandbox" in scope) != bool(_IN_A_SANDBOX.fullmatch(scope["path"])):
            raise unsupported(f"{scope['method']} {scope['path']:.100}")
        scope["token"] = token = service.tokens.with_handle(scope["handle"])
        project, is_upload = scope["sandbox"].name.project if "sandbox" in scope else "", scope["path"] in _UPLOADS
        return Ticket(token, project, is_upload, is_json=not is_upload)

    def _by_access_token(self, id: str, headers: Headers) -> tuple[Sandbox, str]:
        if (sandbox := self._service.sandboxes.find(id)) is None:
            raise not_running(id)
        given = headers.get("x-access-token", "").encode()
        for handle, secret in sandbox.record.access.items():
            if hmac.compare_digest(given, secret.encode()):
                return sandbox, handle
        raise refusal("unauthorized", "That is not this sandbox's access token. Connect to it again.")

    async def _by_signature(self, scope: Scope) -> tuple[Sandbox, str]:
        query, awake = QueryParams(scope["query_string"]), self._service.sandboxes.awake
        self._service.rates.take(SIGNED)
        expiry = query.get("signature_expiration")
        if not (found := await self._service.turns.take(SIGNED, lambda: signer_among(awake, scope["method"], query))):
            raise refusal("unauthorized", "The signature is missing or wrong, or its sandbox is not running.")
        if expiry is not None and not (re.fullmatch(r"[0-9]{1,18}", expiry) and time.time() <= int(expiry)):
            raise refusal("unauthorized", "signature is already expired")  # as E2B words it, for code that compares
        return found

    def _failed(self, error: Exception, scope: Scope) -> Response:
        told = told_of(error, self._service.home.path)
        if not _RPC.fullmatch(scope["path"]):
            return reply({"code": told.status, "message": told.message}, told.status)
        if Headers(scope=scope).get("content-type") == STREAM:
            return whole_stream(failure=told)
        return reply({"code": told.connect_code, "message": told.message}, told.status)


class Call(Visit):
    """A request for one sandbox."""

    def __init__(self, request: Request, sandbox: Sandbox) -> None:
        super().__init__(request, sandbox.name)
        require_reach(self.token, *sandbox.name)
        self.sandbox = sandbox


async def _controlled(request: Request, id: str) -> Call:
    caller = Caller(request)
    if name := name_of(id):
        require_reach(caller.token, *name)  # first, so that another project's ids cannot be told from unknown ones
    if (sandbox := caller.service.sandboxes.find(id)) is None:
        raise no_sandbox(id)
    return Call(request, sandbox)


async def _inside(request: Request) -> Call:
    call = Call(request, sandbox := request.scope["sandbox"])
    _require_the_usual_user(request)
    if not sandbox.is_running or sandbox.record.ends_at <= time.time():
        with suppress(E2bError):
            async with call.service.sandboxes.holding(sandbox):
                if sandbox.record.is_paused and sandbox.record.resumes_on_use and not call.token.read_only:
                    await call.service.sandboxes.resume(sandbox, DEFAULT_TIMEOUT)
        if not sandbox.is_running:
            raise not_running(sandbox.id)
    return call


def _require_the_usual_user(request: Request) -> None:
    user = request.query_params.get("username")
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    if scheme == "Basic":
        try:
            user = b64decode(credentials).decode().partition(":")[0]
        except ValueError:
            raise E2bError(400, "Authorization is not the base64 of a user's name and a colon.") from None
    if user not in (None, "", "user"):
        raise unsupported(
            f"the user {user!r:.40}",
            "Everything runs as one user with no privileges: leave `user` out, and put system packages in an image.",
        )


Controlling = Annotated[Call, Depends(_controlled)]
Inside = Annotated[Call, Depends(_inside)]
