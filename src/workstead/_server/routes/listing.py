"""The workspaces that a token reaches. Listing them wakes none."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from workstead import Usage
from workstead._errors import Error, InvalidArgumentError
from workstead._home.inspection import use_of
from workstead._home.names import Name
from workstead._server.replies import failure_of, reply
from workstead._server.service import Service
from workstead._server.visit import Calling

router = APIRouter(prefix="/v1", tags=["home"])

_MOST_WITH_DETAILS = 200  # each takes a look into its database

State = Literal["working", "open", "hibernated", "archived"]


@dataclass(frozen=True)
class Listed:
    name: str
    state: State


@dataclass(frozen=True)
class Detailed(Listed):
    usage: Usage | None
    last_used: float | None  # the time of its last step, or of a run that is going. None if it has had none
    problem: str | None  # why it could not be read


@dataclass(frozen=True)
class Workspaces:
    items: list[Detailed | Listed]
    next: str | None  # the `after` of the next page


@router.get("/workspaces", response_model=Workspaces)
async def list_workspaces(
    caller: Calling,
    project: str | None = None,
    after: Annotated[str | None, Query(description="The `next` of the page before")] = None,
    limit: Annotated[int | None, Query(ge=1, le=100_000, description="1,000, or 200 with details")] = None,
    containing: Annotated[str, Query(description="Text in `project/name`, in any case")] = "",
    details: Annotated[bool, Query(description="Add `usage` and `last_used`")] = False,
) -> Response:
    """Those that the token reaches, by name."""
    service, token, within = caller.service, caller.token, caller.project(project)
    start, size = Name.parse(after) if after else None, limit or (_MOST_WITH_DETAILS if details else 1000)
    if details and size > _MOST_WITH_DETAILS:
        raise InvalidArgumentError(f"With details, limit is {_MOST_WITH_DETAILS} at most.")
    if token.project and token.workspace:
        own = Name(token.project, token.workspace)
        is_wanted = (start is None or own > start) and containing.lower() in str(own).lower()
        names = [own] * (is_wanted and await service.turns.take(own.project, lambda: service.layout.exists(own)))
    else:
        names = await service.turns.take(within or "", lambda: service.layout.page(within, start, size + 1, containing))
    describe = service.node.errands.described if service.node else partial(described_here, service)
    items = await describe(names[:size], within or "", details=details)
    following = items[-1].name if len(names) > size else None
    return await service.turns.take(within or "", lambda: reply(Workspaces(items, following)))


async def described_here(service: Service, names: Sequence[Name], queue: str, *, details: bool) -> list[Listed]:
    archived = await service.turns.take(queue, lambda: set(filter(service.layout.is_archived, names)))
    items = [Listed(str(name), "archived" if name in archived else state_of(service, name)) for name in names]
    return await service.turns.take(queue, lambda: [_detailed(service, each) for each in items]) if details else items


def state_of(service: Service, name: Name) -> State:
    """Of one that is not archived."""
    if not (opened := service.residents.of(name)):
        return "hibernated"
    return "working" if any(ws.has_runs or ws.has_containers for ws in opened) else "open"


def _detailed(service: Service, listed: Listed) -> Detailed:
    try:
        use = use_of(service.layout, Name.parse(listed.name))
    except (Error, OSError) as error:  # one that is damaged must not hide the others
        return Detailed(listed.name, listed.state, None, None, failure_of(error, service.home.path)[1].message)
    return Detailed(listed.name, "working" if use.has_runs else listed.state, use.usage, use.last_used, None)
