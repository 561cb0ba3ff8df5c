"""What a tool is."""

from collections.abc import Callable
from typing import Any, NamedTuple

from workstead._errors import Error
from workstead._fs.ledger import Door
from workstead._runtime.run import Run
from workstead._runtime.runtime import Runtime
from workstead._tools.result import ToolResult

Schema = dict[str, Any]


class ToolError(Error):
    """A call that cannot be carried out. The message is for the model, and says what to do."""


class Call(NamedTuple):
    """What a tool works with."""

    door: Door
    runtime: Runtime
    on_run: Callable[[Run], object] | None


class Tool(NamedTuple):
    name: str
    description: str
    input_schema: Schema
    perform: Callable[..., ToolResult]  # takes a `Call`, then the checked arguments by keyword
    read_only: bool = False


def object_of(required: dict[str, Schema], optional: dict[str, Schema] | None = None) -> Schema:
    properties = required | (optional or {})
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


def string(description: str, **keywords: Any) -> Schema:
    return {"type": "string", "description": description, **keywords}


def flag(description: str) -> Schema:
    return {"type": "boolean", "description": description, "default": False}


def count(description: str, default: int) -> Schema:
    return {"type": "integer", "description": description, "minimum": 1, "default": default}


def path_to(what: str, **keywords: Any) -> Schema:
    return string(f"{what}: relative to /workspace, or absolute.", minLength=1, **keywords)
