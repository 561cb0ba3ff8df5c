"""`ws.tools`."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from workstead._errors import Error
from workstead._fs.ledger import Ledger
from workstead._runtime.run import Run
from workstead._runtime.runtime import Runtime
from workstead._tools import delete, edit, exec, find, grep, ls, publish, read, write
from workstead._tools.arguments import checked
from workstead._tools.failures import explain
from workstead._tools.limits import brief
from workstead._tools.result import ToolResult
from workstead._tools.tool import Call, Tool, ToolError


def _table(runtime: Runtime, read_only: bool, publishing: publish.Publish | None) -> dict[str, Tool]:
    tools = (
        read.TOOL,
        write.TOOL,
        edit.TOOL,
        ls.TOOL,
        find.TOOL,
        grep.TOOL,
        delete.TOOL,
        exec.tool_for(runtime.backends, read_only),
        publish.tool_for(publishing),
    )
    return {tool.name: tool for tool in tools if tool and (tool.read_only or not read_only)}


class Tools:
    """A workspace's tools, for any model that can call functions.

    Give the model `schemas()`, pass each call it makes to `call`, and hand the result back.

        result = ws.tools.call("read", {"path": "README.md"})
        print(result.text, result.is_error)
    """

    def __init__(
        self, door: Ledger, runtime: Runtime, *, read_only: bool = False, publishing: publish.Publish | None = None
    ) -> None:
        self._door = door
        self._runtime = runtime
        self._offered = _table(runtime, read_only, publishing)

    def read_only(self) -> "Tools":
        """The tools that change nothing: `read`, `ls`, `find`, `grep`, and `exec` on read-only backends."""
        return Tools(self._door, self._runtime, read_only=True)

    def schemas(self, *, read_only: bool = False) -> list[dict[str, Any]]:
        """Each tool's `name`, `description` and `input_schema` (JSON Schema).

        `read_only=True` only shortens the list. To refuse the other tools too, call through `read_only()`.
        """
        return [
            {"name": tool.name, "description": tool.description, "input_schema": copy.deepcopy(tool.input_schema)}
            for tool in (self.read_only() if read_only else self)._offered.values()
        ]

    def call(
        self,
        name: str,
        arguments: Mapping[str, Any] | str | None = None,
        *,
        _on_run: Callable[[Run], object] | None = None,
    ) -> ToolResult:
        """Carry out one call. `arguments` may still be JSON text. A failed call returns `is_error`, and says why."""
        try:
            result = self._perform(self._named(name), arguments, _on_run)
        except (Error, OSError) as error:
            result = ToolResult(explain(error), is_error=True)
        return replace(result, text=result.text.encode("utf-8", "backslashreplace").decode())

    def _perform(
        self, tool: Tool, arguments: Mapping[str, Any] | str | None, on_run: Callable[[Run], object] | None
    ) -> ToolResult:
        self._door.authority.refresh()
        self._door.authority.require_gate("tool", tool.name)
        try:
            values = checked(tool.name, tool.input_schema, arguments)
            result = tool.perform(Call(self._door, self._runtime, on_run), **values)
        except OSError as error:
            op = tool.name if tool.name in ("delete", "publish") else "read" if tool.read_only else "write"
            self._door.account(op, error)
            raise
        if tool.name != "exec":
            self._door.account(tool.name, None)
        return result

    def _named(self, name: str) -> Tool:
        if not isinstance(name, str) or name not in self._offered:
            raise ToolError(f"There is no tool {brief(name)} here. Use one of: {', '.join(self._offered)}.")
        return self._offered[name]
