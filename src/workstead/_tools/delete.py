"""The `delete` tool."""

from workstead._fs.operations import remove
from workstead._tools.names import shown, understood
from workstead._tools.result import ToolResult
from workstead._tools.tool import Call, Tool, flag, object_of, path_to


def delete(call: Call, path: str, recursive: bool) -> ToolResult:
    target = understood(call.door.reading(), path)
    with call.door.writing("remove", target) as view:
        remove(view, target, recursive=recursive)
    return ToolResult(f"Deleted {shown(target)}.")


TOOL = Tool(
    "delete",
    "Delete a file, a symbolic link (not what it points to) or a directory.",
    object_of({"path": path_to("What to delete")}, {"recursive": flag("Needed for a directory that is not empty.")}),
    delete,
)
