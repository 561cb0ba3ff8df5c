"""The `write` tool."""

from workstead._fs.operations import locate_for_writing
from workstead._tools.content import encoded
from workstead._tools.limits import counted
from workstead._tools.names import shown, understood
from workstead._tools.result import ToolResult
from workstead._tools.tool import Call, Tool, object_of, path_to, string


def write(call: Call, path: str, content: str) -> ToolResult:
    data = encoded(content, "content")
    target = understood(call.door.reading(), path)
    with call.door.writing("write", target) as view:
        spot = locate_for_writing(view, target, make_parents=True)
        view.write(spot, [data])
    return ToolResult(f"{'Replaced' if spot.found else 'Created'} {shown(target)} ({counted(len(data), 'byte')}).")


TOOL = Tool(
    "write",
    "Create a file, or replace all of one. Missing directories are made. To change part of a file, use edit.",
    object_of({"path": path_to("The file"), "content": string("The whole text, written exactly as given, as UTF-8.")}),
    write,
)
