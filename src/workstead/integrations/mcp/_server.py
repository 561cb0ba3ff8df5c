"""The protocol's side: requests in, and results, progress and cancellation out."""

import asyncio
import inspect
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from typing import Any, NamedTuple

import anyio
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext

from workstead import Error, InvalidArgumentError, ToolResult, Workspace, __version__, aio
from workstead.aio._bridge import opening
from workstead.integrations._place import Place
from workstead.integrations._tool_loop import encoded
from workstead.integrations.mcp._offer import Offer

Context = ServerRequestContext[Any, Any]

_PROGRESS_SECONDS = 1.0
_INSTRUCTIONS = (
    "These tools work on a Linux computer of your own, apart from the user's machine and from any other tools' files. "
    "Relative paths start at /workspace. Files there and in /home/agent last between conversations. "
    "Only the user can bring their files in, take yours out or allow a host: they run `workstead import`, "
    "`workstead export` or `workstead egress NAME --allow HOST`."
)


class Access(NamedTuple):
    """What one request may use."""

    workspace: aio.Workspace
    read_only: bool = False


def server(workspace: Workspace | aio.Workspace | str, *, read_only: bool = False, **options: Any) -> Server[Any]:
    """Serve one workspace: an open one, which is left open, or a name, with the options of `workstead.open`.

    With `server` and `token`, the name is of a remote one. One given by name is open for as long as this server runs.
    """
    if isinstance(workspace, str):
        return _server_by_name(workspace, Place(options), read_only)
    if not hasattr(workspace, "tools"):
        raise InvalidArgumentError(f"Pass an open workspace or a workspace's name, not {workspace!r:.80}.")
    if options:
        raise InvalidArgumentError(f"{min(options)} is for a workspace given by name. This one is already open.")
    given: Any = workspace
    access = Access(given if inspect.iscoroutinefunction(given.tools.call) else aio.Workspace(given), read_only)
    return server_for(lambda _: nullcontext(access))


def server_for(access: Callable[[Context], AbstractAsyncContextManager[Access]]) -> Server[Any]:
    """Serve whichever workspace `access` gives for each request. It is left when the request ends, however it ends.

    To refuse a request, raise `mcp.MCPError` or a `workstead.Error`. The client is shown the message.
    """

    async def list_tools(context: Context, _: object) -> types.ListToolsResult:
        try:
            async with access(context) as granted:
                return types.ListToolsResult(tools=Offer(*granted).listing())
        except Error as error:
            raise MCPError(types.INVALID_REQUEST, str(error)) from None

    async def call_tool(context: Context, call: types.CallToolRequestParams) -> types.CallToolResult:
        async def perform() -> ToolResult:
            try:
                async with access(context) as granted:
                    return await Offer(*granted).call(call.name, call.arguments or {})
            except Error as error:
                return ToolResult(str(error), is_error=True)

        return _as_protocol(await _reporting_progress(context, perform))

    return Server(
        "workstead",
        version=__version__,
        title="Workstead",
        instructions=_INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        get_tool_input_schema=lambda _: None,  # no argument travels in a header; or each HTTP call would list first
    )


def _server_by_name(name: str, place: Place, read_only: bool) -> Server[Any]:
    @asynccontextmanager
    async def kept_open(_: object) -> AsyncIterator[Access]:
        workspace = await opening(place.open, aio.Workspace)(name)
        try:
            yield Access(workspace, read_only)
        finally:
            with anyio.CancelScope(shield=True):
                await workspace.close()

    serving = server_for(lambda context: nullcontext(context.lifespan_context))
    serving.lifespan = kept_open
    return serving


async def _reporting_progress(context: Context, perform: Callable[[], Coroutine[Any, Any, ToolResult]]) -> ToolResult:
    # A task of its own is cancelled once. In the request's scope, each await of its clean-up would be too.
    task, began = asyncio.create_task(perform()), time.monotonic()
    try:
        while not (await asyncio.wait([task], timeout=_PROGRESS_SECONDS))[0]:
            seconds = round(time.monotonic() - began, 1)
            await context.session.report_progress(seconds, message=f"Still running, after {seconds:.0f} s")
        return task.result()
    finally:
        if task.cancel():
            with anyio.CancelScope(shield=True):
                await asyncio.wait([task])


def _as_protocol(result: ToolResult) -> types.CallToolResult:
    images = [types.ImageContent(data=encoded(image), mime_type=image.media_type) for image in result.images]
    text = result.text.encode("utf-8", "backslashreplace").decode()
    return types.CallToolResult(content=[types.TextContent(text=text), *images], is_error=result.is_error)
