"""Make, describe, copy and delete a workspace."""

import asyncio
import math
import time
from dataclasses import dataclass
from typing import Any, Literal

from fastapi import Response
from pydantic import ConfigDict, Field

from workstead import Change, Health, Usage
from workstead._errors import BusyError, NotFoundError
from workstead._history.step import step_of
from workstead._home.names import Name
from workstead._server.guards import backend_from
from workstead._server.hosted import Hosted
from workstead._server.replies import plain_reply, reply
from workstead._server.routes.tools import tools_of
from workstead._server.tokens import require_reach
from workstead._server.visit import Body, Visit, Visiting, workspace_router
from workstead._wire.failures import refusal
from workstead._workspace import settings

router = workspace_router("workspaces")

_INSPECTION_SECONDS = 2.0  # whoever reads its usage or audit holds it for a moment, with no lease


class BackendSettings(Body):
    """Its other fields are the options of its class, such as `read_only` or `memory`."""

    model_config = ConfigDict(extra="allow")
    kind: Literal["shell", "container", "javascript", "python", "kernel"]
    id: str | None = None


class Opening(Body):
    create: bool = True
    template: str | None = Field(default=None, description="What a new workspace starts as")
    backends: list[BackendSettings] | None = Field(default=None, description="Replaces the stored ones")
    ttl: float | None = Field(
        default=None, description="Idle seconds after which gc may delete it. An explicit null lifts it"
    )


class Named(Body):
    name: str


class Forking(Named):
    at: str | None = Field(default=None, description="A point in history, whose files it starts with")


@dataclass(frozen=True)
class Described:
    """As this token sees it."""

    name: str
    backends: list[dict[str, Any]]
    tools: list[dict[str, Any]] | None  # if they were asked for
    read_only_tools: list[dict[str, Any]] | None
    max_upload: int


def _described(visit: Visit, ws: Hosted, with_tools: bool) -> Response:
    backends = [
        {"kind": each["kind"], "id": each["id"]} | each["options"] for each in settings.describe(ws.runtime.backends)
    ]
    for backend in backends:
        backend.pop("toolchains", None)  # they are paths of the host
    tools, read_only_tools = (tools_of(visit, ws, only).schemas() if with_tools else None for only in (False, True))
    return plain_reply(vars(Described(ws.name, backends, tools, read_only_tools, visit.service.settings.max_upload)))


@router.put("", response_model=Described)
async def open_workspace(visit: Visiting, body: Opening | None = None, tools: bool = False) -> Response:
    """Creates it if it is missing. `backends` and `ttl` take an admin's token."""
    asked, token, options = body or Opening(), visit.token, dict[str, Any]()
    if asked.backends is not None:
        visit.require("admin")
        options["backends"] = [
            backend_from(token, each.kind, each.id, each.model_extra or {}) for each in asked.backends
        ]
    if "ttl" in asked.model_fields_set:
        visit.require("admin")
        options["ttl"] = math.inf if asked.ttl is None else asked.ttl
    if (
        asked.template is not None
        and token.workspace is not None
        and not visit.service.layout.folder(visit.name).exists()
    ):
        raise refusal("forbidden", "Templates belong to the project, which this token does not reach.")
    create = asked.create and not token.read_only
    async with visit.lease("read", create=create, template=asked.template, **options) as ws:
        return await visit.work(lambda: _described(visit, ws, True)) if tools else _described(visit, ws, False)


@router.get("", response_model=Described)
async def describe_workspace(visit: Visiting, tools: bool = False) -> Response:
    return await visit.do("read", lambda ws: _described(visit, ws, tools))


@router.delete("", status_code=204)
async def delete_workspace(visit: Visiting, force: bool = False) -> Response:
    """For good, but for its audit log. Background processes end. A run in progress is a 409, unless `force`."""
    visit.require("admin")  # or an agent could shed its rules, by deleting it and making it again
    service = visit.service
    async with service.residents.alone(visit.name, lambda resident: force or not resident.is_in_use):
        give_up = time.monotonic() + _INSPECTION_SECONDS
        while True:
            try:
                await visit.work(lambda: service.home.delete(str(visit.name)))
                break
            except BusyError:
                if time.monotonic() > give_up:
                    raise
                await asyncio.sleep(0.02)
        service.runs.forget(visit.name)
    return Response(status_code=204)


@router.post("/fork", status_code=204)
async def fork_workspace(visit: Visiting, body: Forking) -> Response:
    """`name` is the new workspace's, as `project/name`."""
    require_reach(visit.token, *(name := Name.parse(body.name)))
    await visit.do("write", lambda ws: ws._make_fork(name, body.at))
    return Response(status_code=204)


@router.post("/template", status_code=204)
async def save_template(visit: Visiting, body: Named) -> Response:
    require_reach(visit.token, visit.name.project)
    await visit.do("admin", lambda ws: ws.save_template(body.name))
    return Response(status_code=204)


@router.get("/history/steps/{id}/changes", response_model=list[Change])
async def list_changes(visit: Visiting, id: str) -> Response:
    def changes(ws: Hosted) -> Response:
        if not (records := ws._ledger.store.steps.with_id(id)):
            raise NotFoundError(f"There is no step {id!r:.80}, or it is past retention.")
        return reply(step_of(records[-1], ws._ledger.store).changes)

    return await visit.do("read", changes)


@router.get("/usage", response_model=Usage)
async def get_usage(visit: Visiting) -> Response:
    return reply(await visit.inspect(visit.service.home.usage))


@router.get("/health", response_model=Health)
async def get_health(visit: Visiting) -> Response:
    return reply(await visit.inspect(visit.service.home.health))


@router.post("/fsck", response_model=list[str])
async def check_workspace(visit: Visiting) -> Response:
    """What is wrong with its database, if anything."""
    visit.require("admin")
    return reply(await visit.work(lambda: visit.service.home.fsck(str(visit.name))))
