"""The `find` tool."""

from workstead._fs import search
from workstead._tools.limits import page, paging
from workstead._tools.names import shown, understood, understood_glob
from workstead._tools.result import ToolResult
from workstead._tools.tool import Call, Tool, object_of, path_to, string

SKIPPED = (".git", ".venv", "node_modules")
SKIPPED_NOTE = f"{', '.join(SKIPPED[:-1])} and {SKIPPED[-1]} are searched only when named in path."


def find(call: Call, pattern: str, path: str, offset: int, limit: int) -> ToolResult:
    view = call.door.reading()
    glob = understood_glob(pattern)
    anywhere = glob if "/" in glob.rstrip("/") else f"**/{glob}"
    found = search.glob(view, anywhere, understood(view, path), skip_directories=SKIPPED)
    lines = (shown(name) + "/" * spot.node.is_dir for name, spot in found)
    empty = f"[Nothing matches. The pattern is a glob that must match whole names, as in *part*. {SKIPPED_NOTE}]"
    return ToolResult(page(lines, offset, limit, plural="paths", empty=empty, narrower="narrow the pattern or path"))


TOOL = Tool(
    "find",
    f"Find files and directories by name. Directories end in a slash. {SKIPPED_NOTE}",
    object_of(
        {
            "pattern": string(
                "A glob. With no slash (*.py) it matches names at any depth; with one (src/**/test_*.{js,ts}) it "
                "matches paths from the directory searched.",
                minLength=1,
            )
        },
        {"path": path_to("The directory to search", default="."), **paging("paths", 200)},
    ),
    find,
    read_only=True,
)
