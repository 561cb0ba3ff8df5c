"""`ws.tools`, on a server."""

from collections.abc import Callable, Mapping
from typing import Any, cast

from workstead._remote.connection import UnreachedError
from workstead._remote.forwarding import Part
from workstead._remote.link import Link
from workstead._runtime.run import Run
from workstead._runtime.runtime import Runtime
from workstead._tools import ToolResult, Tools
from workstead._tools.arguments import checked
from workstead._tools.exec import execute
from workstead._tools.tool import Call, Tool, ToolError
from workstead._wire.values import decode


class RemoteTools(Part, Tools):
    """Those that the server offered this token when the workspace was opened."""

    def __init__(self, link: Link, runtime: Runtime, described: Mapping[str, Any], *, read_only: bool = False) -> None:
        super().__init__(link)
        self._runtime = runtime
        self._described = described
        self._is_read_only = read_only
        harmless = [schema for schema in described["read_only_tools"] if read_only or schema in described["tools"]]
        self._offered = {
            schema["name"]: _tool(schema, schema in harmless)
            for schema in (harmless if read_only else described["tools"])
        }

    def read_only(self) -> Tools:
        return RemoteTools(self._link, self._runtime, self._described, read_only=True)

    def _perform(
        self, tool: Tool, arguments: Mapping[str, Any] | str | None, on_run: Callable[[Run], object] | None
    ) -> ToolResult:
        values, query = checked(tool.name, tool.input_schema, arguments), {"read_only": self._is_read_only}
        if tool.name != "exec":
            answer = self._link.ask("POST", f"/tools/{tool.name}", arguments, query=query, repeatable=tool.read_only)
            return cast(ToolResult, decode(ToolResult, answer))
        if self._is_read_only and self.schemas() != self._link.ask("GET", "/tools", query=query):
            raise ToolError("The workspace's backends have changed since it was opened. It must be opened again.")
        return self._execute(values, on_run)

    def _execute(self, values: dict[str, Any], on_run: Callable[[Run], object] | None) -> ToolResult:
        """Here and not on the server, so that it can be cancelled, and outlasts a dropped connection."""
        runs: list[Run] = []

        def started(run: Run) -> None:
            runs.append(run)
            if on_run:
                on_run(run)

        try:
            return execute(Call(cast(Any, None), self._runtime, started), **values)
        except UnreachedError:
            for run in runs:  # it could not be killed either, so the model must hear that it may still be going
                run.result(0)
            raise


def _tool(schema: Mapping[str, Any], is_harmless: bool) -> Tool:
    return Tool(schema["name"], schema["description"], schema["input_schema"], execute, is_harmless)
