"""Create, list, pause, resume and kill sandboxes."""

import asyncio
import time
import weakref
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, Literal
from urllib.parse import parse_qsl, unquote

from fastapi import APIRouter, Header, Query, Request, Response
from pydantic import Field

from workstead._errors import AccessError
from workstead._home.names import Name
from workstead._server.e2b import descriptions
from workstead._server.e2b.access import Call, Controlling, new_access_token
from workstead._server.e2b.creation import NewSandbox, Seconds, create, new_name
from workstead._server.e2b.failures import E2bError, unsupported
from workstead._server.e2b.network import Network
from workstead._server.e2b.pages import Item, Limit, NextToken, page
from workstead._server.e2b.protocol import Message
from workstead._server.e2b.records import id_of
from workstead._server.e2b.sandboxes import DEFAULT_TIMEOUT
from workstead._server.replies import reply
from workstead._server.tokens import require_reach
from workstead._server.visit import Calling, Visit

router = APIRouter()

_creating: "weakref.WeakValueDictionary[Name, asyncio.Lock]" = weakref.WeakValueDictionary()


class Connecting(Message):
    timeout: Seconds = DEFAULT_TIMEOUT
    memory: bool = True
    auto_pause: bool | None = None
    cpu_count: int | None = None
    memory_mb: int | None = Field(default=None, alias="memoryMB")


class Pausing(Message):
    memory: bool = True
    require_healthy_guest: bool = False  # there is no guest agent to be otherwise


class Timeout(Message):
    timeout: Seconds


class Retention(Message):
    paused_retention_seconds: Seconds | None


@router.post("/v2/sandboxes")
@router.post("/sandboxes")
async def create_sandbox(
    caller: Calling, request: Request, body: NewSandbox, idempotency_key: Annotated[str | None, Header()] = None
) -> Response:
    require_reach(caller.token, project := caller.token.project or "default")
    visit, sandboxes = Visit(request, name := new_name(project, idempotency_key)), caller.service.sandboxes
    visit.require("write")
    body.check(visit)
    async with _creating.setdefault(name, asyncio.Lock()):
        if (sandbox := sandboxes.find(id_of(name))) is None:
            if caller.service.layout.folder(name).exists():
                raise E2bError(409, "The sandbox that this Idempotency-Key made is gone. Use another key.")
            sandboxes.disown(name)
            sandbox = sandboxes.adopt(name, await create(visit, body))
        elif sandbox.record.request != body.digest:
            raise E2bError(409, "This Idempotency-Key was used for another sandbox. Give each its own.")
    async with sandbox.changing:
        return reply(await entrance(Call(request, sandbox)), 201)


async def entrance(call: Call) -> dict[str, Any]:
    """The sandbox, with the caller's access token. Those of keys that have ended are dropped."""
    sandbox, access = call.sandbox, dict[str, str]()
    if call.handle not in sandbox.record.access:
        for handle, secret in sandbox.record.access.items():
            with suppress(AccessError):
                call.service.tokens.with_handle(handle)
                access[handle] = secret
        await call.service.sandboxes.update(sandbox, access=access | {call.handle: new_access_token(sandbox)})
    described = descriptions.listed(sandbox.name, sandbox.record)
    return described | {"envdAccessToken": sandbox.record.access[call.handle]}


@router.post("/v2/sandboxes/{id}/connect")
@router.post("/sandboxes/{id}/connect")
@router.post("/sandboxes/{id}/resume")
async def connect_to_sandbox(call: Controlling, body: Connecting | None = None) -> Response:
    """It resumes one that is paused, and never shortens the life of one that is running."""
    asked, sandbox, sandboxes = body or Connecting(), call.sandbox, call.service.sandboxes
    if asked.cpu_count not in (None, sandbox.record.cpus) or asked.memory_mb not in (None, sandbox.record.memory_mb):
        raise unsupported("resizing a sandbox", "Give the size when you create it.")
    async with sandboxes.holding(sandbox):
        if was_paused := sandbox.record.is_paused:
            call.require("write")
            if not asked.memory:
                await sandboxes.end_processes(sandbox)
            await sandboxes.resume(sandbox, asked.timeout)
        if not call.token.read_only:
            pauses = sandbox.record.pauses_on_timeout or bool(asked.auto_pause)
            ends_at = max(sandbox.record.ends_at, time.time() + asked.timeout * (not was_paused))
            await sandboxes.update(sandbox, ends_at=ends_at, pauses_on_timeout=pauses)
        return reply(await entrance(call), 201 if was_paused else 200)


@router.get("/sandboxes/{id}")
async def describe_sandbox(call: Controlling) -> Response:
    async with call.service.sandboxes.holding(call.sandbox):
        return reply(descriptions.detailed(call.name, call.sandbox.record))


@router.delete("/sandboxes/{id}")
async def kill_sandbox(call: Controlling) -> Response:
    call.require("write")
    async with call.service.sandboxes.holding(call.sandbox):
        await call.service.sandboxes.kill(call.sandbox)
    return Response(status_code=204)


@router.post("/sandboxes/{id}/pause")
async def pause_sandbox(call: Controlling, body: Pausing | None = None) -> Response:
    call.require("write")
    async with call.service.sandboxes.holding(call.sandbox):
        if call.sandbox.record.is_paused:
            raise E2bError(409, f"The sandbox {call.sandbox.id} is paused already.")
        await call.service.sandboxes.pause(call.sandbox, keep_processes=(body or Pausing()).memory)
    return Response(status_code=204)


@router.post("/sandboxes/{id}/timeout")
async def set_timeout(call: Controlling, body: Timeout) -> Response:
    call.require("write")
    async with call.service.sandboxes.holding(call.sandbox):
        if call.sandbox.record.is_paused:
            raise E2bError(404, f"The sandbox {call.sandbox.id} is paused. Connect to it, with the timeout.")
        await call.service.sandboxes.update(call.sandbox, ends_at=time.time() + body.timeout)
    return Response(status_code=204)


@router.put("/sandboxes/{id}/paused-retention")
async def set_retention(call: Controlling, body: Retention) -> Response:
    call.require("write")
    async with call.service.sandboxes.holding(call.sandbox):
        await call.service.sandboxes.update(call.sandbox, retention=body.paused_retention_seconds)
    return Response(status_code=204)


@router.put("/sandboxes/{id}/network")
async def set_network(call: Controlling, body: Network) -> Response:
    call.require("admin")
    body.check(call.token)
    async with call.service.sandboxes.holding(sandbox := call.sandbox):
        await call.do("admin", lambda ws: body.apply(call.token, ws, sandbox.record.egress))
        await call.service.sandboxes.update(sandbox, network=body.asked)
    return Response(status_code=204)


@router.get("/v2/sandboxes")
async def list_sandboxes(
    caller: Calling,
    metadata: str = "",
    state: Annotated[list[str] | None, Query()] = None,
    template: str | None = None,
    started_after: Annotated[datetime | None, Query(alias="startedAfter")] = None,
    order: Literal["asc", "desc"] = "desc",
    limit: Limit = 100,
    after: NextToken = None,
) -> Response:
    service, token = caller.service, caller.token
    wanted = {unquote(key): unquote(value) for key, value in parse_qsl(metadata, keep_blank_values=True)}
    states = {each for given in state or ["running,paused"] for each in given.split(",")}
    if not states <= {"running", "paused"}:
        raise E2bError(400, "A sandbox's state is running or paused.")

    def matching() -> Iterator[Item]:
        for name, record in service.sandboxes.records.living(token.project):
            if (
                token.workspace in (None, name.name)
                and descriptions.state_of(record) in states
                and template in (None, record.template)
                and wanted.items() <= record.metadata.items()
                and (started_after is None or record.started_at >= started_after.timestamp())
            ):
                when = record.started_at if order == "asc" else -record.started_at
                yield when, id_of(name), descriptions.listed(name, record)

    return await service.turns.take(token.project or "", lambda: page(matching(), limit, after))
