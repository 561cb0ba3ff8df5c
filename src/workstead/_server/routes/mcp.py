"""MCP over streamable HTTP. Each request stands alone, so an idle session costs nothing, and outlasts a restart."""

import asyncio
import hmac
import secrets
import sys
from importlib import import_module
from typing import Annotated, Any
from weakref import WeakValueDictionary

from fastapi import Header, Query, Request, Response
from pydantic_core import from_json

from workstead._server.visit import Visit, Visiting, workspace_router
from workstead._wire.failures import refusal

router = workspace_router("mcp")

_CONNECTING = ("initialize", "server/discover", "tools/list")
_EXCHANGE = "workstead._server.mcp_exchange"
_MESSAGE = {"required": True, "content": {"application/json": {"schema": {"type": "object"}}}}
_ANSWERS: dict[int | str, dict[str, Any]] = {
    200: {"description": "A JSON-RPC response", "content": {"application/json": {}, "text/event-stream": {}}},
    202: {"description": "A notification was accepted"},
}

# Before the protocol of 2026-07-28, a client cancels by another request, which names its session and the call's id.
_cancellations: WeakValueDictionary[tuple[str, str], asyncio.Event] = WeakValueDictionary()


@router.post("/mcp", responses=_ANSWERS, openapi_extra={"requestBody": _MESSAGE})
async def serve_mcp(
    visit: Visiting,
    request: Request,
    read_only: Annotated[bool, Query(description="Offer only the tools that change nothing")] = False,
    session: Annotated[str | None, Header(alias="mcp-session-id")] = None,
) -> Response:
    """One JSON-RPC message. Connecting creates a missing workspace, unless it is only to read."""
    if session is not None and not hmac.compare_digest(
        session.encode(), _session(request, visit, session[:32]).encode()
    ):
        raise refusal("not_found", "This token has no such MCP session in this workspace. Initialize a new one.")
    read_only = read_only or visit.token.read_only
    message = _envelope(body := await request.body())
    method, params, cancelled = message["method"], message.get("params"), asyncio.Event()
    if session and method == "tools/call":
        _cancellations[session, repr(message.get("id"))] = cancelled
    elif session and method == "notifications/cancelled" and isinstance(params, dict):
        _cancellations.get((session, repr(params.get("requestId"))), cancelled).set()
    elif method in _CONNECTING and not read_only:
        async with visit.lease("write", create=True):
            pass
    if not hasattr(sys.modules.get(_EXCHANGE), "Exchange"):  # importing mcp takes over a second
        await visit.work(lambda: import_module(_EXCHANGE))
    from workstead._server.mcp_exchange import Exchange

    new_session = _session(request, visit, secrets.token_hex(16)) if method == "initialize" else None
    return Exchange(visit, body, read_only=read_only, cancelled=cancelled, new_session=new_session)


def _session(request: Request, visit: Visit, nonce: str) -> str:
    """Signed with the token, so that nothing has to be kept to know whose it is."""
    key = request.scope["secret"].encode()
    return nonce + hmac.new(key, f"mcp {visit.name} {nonce}".encode(), "sha256").hexdigest()[:32]


def _envelope(body: bytes) -> dict[str, Any]:
    try:
        message = from_json(body)
    except ValueError:
        message = None
    if not (isinstance(message, dict) and isinstance(message.get("method"), str)):
        raise refusal("invalid_argument", "The body must be one JSON-RPC request or notification. Use an MCP client.")
    return message
