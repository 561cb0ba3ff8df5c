"""What a model calls."""

from typing import Annotated, Any

from fastapi import Body, Response

from workstead import ToolResult, Tools, aio
from workstead._server.hosted import Hosted
from workstead._server.json_bound import JsonBound
from workstead._server.replies import reply
from workstead._server.visit import Visit, Visiting, workspace_router

router = workspace_router("tools")


def tools_of(visit: Visit, ws: Hosted, read_only: bool) -> Tools:
    return ws.tools.read_only() if read_only or visit.token.read_only else ws.tools


@router.get("/tools", response_model=list[dict[str, Any]])
async def list_tools(visit: Visiting, read_only: bool = False) -> Response:
    """Each one's `name`, `description` and `input_schema`."""
    return reply(await visit.do("read", lambda ws: tools_of(visit, ws, read_only).schemas()))


@router.post("/tools/{tool}", response_model=ToolResult)
async def call_tool(
    visit: Visiting,
    tool: str,
    arguments: Annotated[dict[str, Any] | str | None, Body()] = None,
    read_only: bool = False,
) -> Response:
    """A call that fails is still a 200, with `is_error`: its text is for the model."""
    if isinstance(arguments, str):  # JSON within JSON
        JsonBound().feed(arguments.encode(errors="replace"))
    async with visit.lease("read") as ws:
        tools = await visit.work(lambda: tools_of(visit, ws, read_only))
        if tool == "exec":  # it may wait for long, and the limit on runs bounds how many do
            return reply(await aio.Tools(tools).call(tool, arguments or {}))
        return await visit.work(lambda: reply(tools.call(tool, arguments)))
