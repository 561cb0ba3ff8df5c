"""The nodes that share this server's bucket."""

from dataclasses import dataclass

from fastapi import APIRouter, Response

from workstead._errors import NotFoundError
from workstead._server.replies import reply
from workstead._server.visit import Calling

router = APIRouter(prefix="/v1", tags=["home"])


@dataclass(frozen=True)
class FleetNode:
    id: str  # a new one at each start
    address: str  # where the other nodes reach it
    workspaces: int  # that are open
    draining: bool


@dataclass(frozen=True)
class Fleet:
    node: str  # the one that answers
    nodes: list[FleetNode]


@router.get("/fleet", response_model=Fleet)
async def describe_fleet(caller: Calling) -> Response:
    """Those whose lease is in force, as of their last renewal."""
    caller.require("root")
    if (node := caller.service.node) is None:
        raise NotFoundError("This server is in no fleet. It joins one when it is started with --bucket.")
    members = sorted([node.members.lease.member, *await caller.service.turns.take("", node.members.all)])
    nodes = [FleetNode(each.id, f"{each.host}:{each.port}", each.workspaces, each.draining) for each in members]
    return reply(Fleet(node.members.id, nodes))
