"""Forks and snapshots. They have a sandbox's files, settings and variables, and never its processes."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from workstead._errors import FormatError
from workstead._server.e2b.access import Call, Controlling
from workstead._server.e2b.creation import Seconds, new_name, undone_on_failure
from workstead._server.e2b.failures import E2bError, told_of, unsupported
from workstead._server.e2b.pages import Item, Limit, NextToken, page
from workstead._server.e2b.protocol import Message
from workstead._server.e2b.records import id_of
from workstead._server.e2b.routes.control import entrance
from workstead._server.e2b.sandboxes import DEFAULT_TIMEOUT
from workstead._server.e2b.snapshots import Snapshots, described, template_named
from workstead._server.hosted import Hosted
from workstead._server.replies import reply
from workstead._server.tokens import require_reach
from workstead._server.visit import Calling, Visit

router = APIRouter()


class Forking(Message):
    timeout: Seconds = DEFAULT_TIMEOUT
    count: int = Field(default=1, ge=1, le=20)


class Snapshotting(Message):
    name: str | None = None
    memory: bool = True


async def _require_no_processes(call: Call) -> None:
    """E2B would copy them, so a copy without them would differ and not say so."""
    opened = call.service.residents.of(call.name)
    has_processes = await call.work(lambda: any(ws.runtime._mirror.tenancy.has_processes for ws in opened))
    if has_processes or call.sandbox.processes.live():
        raise unsupported(
            "copying a sandbox's processes",
            'End them first, or take a snapshot with mode="filesystem" and create sandboxes from that.',
        )


@router.post("/sandboxes/{id}/fork")
async def fork_sandbox(call: Controlling, request: Request, body: Forking | None = None) -> Response:
    """Each succeeds or fails by itself."""
    call.require("write")
    require_reach(call.token, call.name.project)
    asked, outcomes = body or Forking(), list[dict[str, Any]]()
    async with call.service.sandboxes.holding(call.sandbox):
        await _require_no_processes(call)
        for _ in range(asked.count):
            try:
                outcomes.append({"sandbox": await _fork(call, request, asked.timeout)})
            except Exception as error:
                told = told_of(error, call.service.home.path)
                outcomes.append({"error": {"code": told.status, "message": told.message}})
    return reply(outcomes, 201)


async def _fork(call: Call, request: Request, timeout: int) -> dict[str, Any]:
    name, sandboxes, now = new_name(call.name.project, None), call.service.sandboxes, time.time()
    record = replace(call.sandbox.record, request="", started_at=now, ends_at=now + timeout, is_paused=False, access={})
    async with undone_on_failure(Visit(request, name)):
        await call.do("write", lambda ws: ws._make_fork(name, None))
        await call.work(lambda: sandboxes.records.save(name, record))
    async with (fork := sandboxes.adopt(name, record)).changing:
        return await entrance(Call(request, fork))


@router.post("/sandboxes/{id}/snapshots")
async def take_snapshot(call: Controlling, body: Snapshotting | None = None) -> Response:
    call.require("admin")  # as for any template
    require_reach(call.token, project := call.name.project)
    asked, sandbox = body or Snapshotting(), call.sandbox
    name = new_name(project, None) if asked.name is None else template_named(asked.name, project)
    if name is None or name.project != project:
        raise E2bError(400, "A snapshot's name has letters, digits, '.', '_' and '-', and no tag but :default.")

    def save(ws: Hosted) -> None:
        ws.history.checkpoint()
        ws.save_template(name.name)
        Snapshots(call.service.layout).note(name, sandbox.id, time.time(), sandbox.record.env)

    async with call.service.sandboxes.holding(sandbox):
        if asked.memory:
            await _require_no_processes(call)
        await call.do("admin", save)
    return reply(described(name), 201)


@router.get("/snapshots")
async def list_snapshots(
    caller: Calling,
    of: Annotated[str | None, Query(alias="sandboxID")] = None,
    name: str | None = None,
    limit: Limit = 100,
    after: NextToken = None,
) -> Response:
    service, project = caller.service, caller.token.project
    require_reach(caller.token, project or "default")
    snapshots = Snapshots(service.layout)

    def matching() -> Iterator[Item]:
        for each in snapshots.names(project):
            with suppress(FormatError):  # creating a sandbox from it says what is wrong
                is_named = name is None or template_named(name, each.project) == each
                if is_named and (note := snapshots.find(each)) and of in (None, note.sandbox):
                    yield -note.at, id_of(each), described(each)

    return await service.turns.take(project or "", lambda: page(matching(), limit, after))


@router.delete("/templates/{id:path}")
async def delete_snapshot(caller: Calling, id: str) -> Response:
    """Or any other template."""
    caller.require("admin")
    if name := template_named(id, caller.token.project or "default"):
        require_reach(caller.token, name.project)
        if await caller.service.turns.take(name.project, lambda: Snapshots(caller.service.layout).delete(name)):
            return Response(status_code=204)
    raise E2bError(404, f"There is no snapshot or template {id!r:.220}.")
