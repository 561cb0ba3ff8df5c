"""The tools that one request is offered: the workspace's own, and those of its history."""

from collections.abc import Mapping
from typing import Any

from mcp import types

from workstead import Error, NotFoundError, ToolResult, aio
from workstead._tools.arguments import checked
from workstead._tools.failures import explain
from workstead._tools.limits import brief
from workstead.integrations.mcp._history import TOOLS


class Offer:
    def __init__(self, workspace: aio.Workspace, read_only: bool) -> None:
        self._workspace = workspace
        self._tools = workspace.tools.read_only() if read_only else workspace.tools
        may_write = any(each["name"] == "write" for each in self._tools.schemas())  # a server's token may not
        self._added = {tool.name: tool for tool in TOOLS if tool.read_only or may_write}

    def listing(self) -> list[types.Tool]:
        # Whole schemas are compared, because `exec` may be in both sets with different backends.
        harmless = self._tools.schemas(read_only=True)
        return [
            *(_described(**schema, read_only=schema in harmless) for schema in self._tools.schemas()),
            *(_described(it.name, it.description, it.input_schema, it.read_only) for it in self._added.values()),
        ]

    async def call(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        own = [schema["name"] for schema in self._tools.schemas()]
        if name in own:
            return await self._tools.call(name, arguments)
        if (tool := self._added.get(name)) is None:
            names = ", ".join([*own, *self._added])
            return ToolResult(f"There is no tool {brief(name)} here. Use one of: {names}.", is_error=True)
        # A workspace opened without its gate refuses tools, though it still lets the application use `history`.
        if (trial := await self._tools.call("ls", {"path": "/home/agent", "limit": 1})).is_error:
            return trial
        try:
            return ToolResult(await tool.perform(self._workspace, **checked(name, tool.input_schema, arguments)))
        except NotFoundError as error:  # its own advice is for someone with the command line
            return ToolResult(f"{explain(error).rpartition('. ')[0]}. Call history to see the steps.", is_error=True)
        except (Error, OSError) as error:
            return ToolResult(explain(error), is_error=True)


def _described(name: str, description: str, input_schema: dict[str, Any], read_only: bool) -> types.Tool:
    # Each tool that changes files can also replace or remove them.
    hints = types.ToolAnnotations(
        read_only_hint=read_only,
        destructive_hint=not read_only and name != "publish",
        open_world_hint=name in ("exec", "publish"),
    )
    return types.Tool(name=name, description=description, input_schema=input_schema, annotations=hints)
