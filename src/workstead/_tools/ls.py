"""The `ls` tool."""

from workstead._fs.view import View
from workstead._fs.volume import Spot
from workstead._tools.limits import counted, page, paging
from workstead._tools.names import shown, understood
from workstead._tools.result import ToolResult
from workstead._tools.tool import Call, Tool, object_of, path_to


def ls(call: Call, path: str, offset: int, limit: int) -> ToolResult:
    view = call.door.reading()
    target = understood(view, path)
    spot = view.locate(target, follow=False)
    if not _leads_to_directory(view, spot):
        return ToolResult(_entry(view, spot, target))
    lines = (_entry(view, child, child.name) for child in view.children(view.locate(target)))
    empty = f"[{shown(target)} is an empty directory.]"
    return ToolResult(page(lines, offset, limit, plural="entries", empty=empty, narrower="use find with a pattern"))


def _leads_to_directory(view: View, spot: Spot) -> bool:
    try:
        return view.locate(spot.path).node.is_dir
    except OSError:
        return False


def _entry(view: View, spot: Spot, name: bytes) -> str:
    if spot.node.is_dir:
        return f"{shown(name)}/"
    if spot.node.is_link:
        return f"{shown(name)}\t-> {shown(view.readlink(spot))}"
    return f"{shown(name)}\t{counted(spot.node.size, 'byte') if spot.node.is_file else 'not a regular file'}"


TOOL = Tool(
    "ls",
    "List one directory in order of name, hidden entries included. Directories end in a slash, files show their "
    "size, and links their target. An unusual name is shown as $'...'; pass it back in that form.",
    object_of({}, {"path": path_to("The directory", default="."), **paging("entries", 500)}),
    ls,
    read_only=True,
)
