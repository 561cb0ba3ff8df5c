"""What belongs to a project or to the whole server."""

from fastapi import APIRouter, Response
from pydantic import Field

from workstead import GcReport, ImageInfo
from workstead._home.home import DIRECTORY_BYTES
from workstead._server.replies import reply
from workstead._server.tokens import key_of, require_reach
from workstead._server.visit import Body, Caller, Calling, NamePart
from workstead._store.retention import KEEP_SECONDS, KEEP_STEPS
from workstead._wire.tokens import Token

router = APIRouter(prefix="/v1", tags=["home"])


class NewToken(Body):
    name: str | None = Field(default=None, description="Who the audit names")
    admin: bool = False
    project: str | None = None
    workspace: str | None = Field(default=None, description="project/name")
    backends: list[str] | None = None
    read_only: bool = False
    ttl: float | None = Field(default=None, description="Seconds until it expires")


class Retention(Body):
    keep_steps: int = KEEP_STEPS
    keep_seconds: float = KEEP_SECONDS
    directory_bytes: int = DIRECTORY_BYTES


def _whole_project(caller: Caller, asked: str | None) -> str | None:
    if project := caller.project(asked):
        require_reach(caller.token, project)
    return project


@router.get("/templates", response_model=list[str])
async def list_templates(caller: Calling, project: str | None = None) -> Response:
    within, service = _whole_project(caller, project), caller.service
    return reply(await service.turns.take(within or "", lambda: service.home.templates(within)))


@router.delete("/templates/{project}/{name}", status_code=204)
async def delete_template(caller: Calling, project: NamePart, name: NamePart) -> Response:
    _whole_project(caller, project)
    caller.require("admin")
    await caller.service.turns.take(project, lambda: caller.service.home.delete_template(f"{project}/{name}"))
    return Response(status_code=204)


@router.get("/artifacts", response_model=list[str])
async def list_artifacts(caller: Calling, project: str | None = None, deleted: bool = False) -> Response:
    within, service = _whole_project(caller, project), caller.service
    return reply(await service.turns.take(within or "", lambda: service.home.artifacts(within, deleted=deleted)))


@router.delete("/artifacts/{project}/{name}", status_code=204)
async def delete_artifact(caller: Calling, project: NamePart, name: NamePart, for_good: bool = False) -> Response:
    _whole_project(caller, project)
    caller.require("admin")
    home = caller.service.home
    await caller.service.turns.take(project, lambda: home.delete_artifact(f"{project}/{name}", for_good=for_good))
    return Response(status_code=204)


@router.get("/images", response_model=list[ImageInfo])
async def list_images(caller: Calling) -> Response:
    caller.require("root")
    return reply(await caller.service.turns.take("", caller.service.home.images))


@router.post("/gc", response_model=GcReport)
async def collect(caller: Calling, body: Retention | None = None) -> Response:
    caller.require("root")
    service, retention = caller.service, dict(body or Retention())
    if service.node:
        return reply(await service.node.errands.collect(**retention))
    return reply(await service.turns.take("", lambda: service.home.gc(**retention)))


@router.get("/token", response_model=Token)
async def describe_own_token(caller: Calling) -> Response:
    return reply(caller.token)


@router.post("/tokens", response_model=Token)
async def create_token(caller: Calling, body: NewToken | None = None) -> Response:
    """Its `secret` is shown only this once."""
    caller.require("root")
    return reply(await caller.service.turns.take("", lambda: caller.service.tokens.create(**dict(body or NewToken()))))


@router.get("/tokens", response_model=list[Token])
async def list_tokens(caller: Calling) -> Response:
    caller.require("root")
    return reply(await caller.service.turns.take("", caller.service.tokens.list))


@router.delete("/tokens/{id}", status_code=204)
async def revoke_token(caller: Calling, id: str) -> Response:
    caller.require("root")
    await caller.service.turns.at_once(lambda: caller.service.tokens.revoke(id))
    if caller.service.node:
        await caller.service.node.errands.announce_revoked(key_of(id))
    return Response(status_code=204)
