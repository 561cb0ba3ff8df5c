"""The `publish` tool."""

from collections.abc import Callable

from workstead._tools.names import shown, understood
from workstead._tools.result import ToolResult
from workstead._tools.tool import Call, Tool, object_of, path_to

Publish = Callable[[bytes, float], str]

_USUAL_SECONDS = 3600


def tool_for(publish: Publish | None) -> Tool | None:
    if publish is None:
        return None

    def perform(call: Call, path: str) -> ToolResult:
        target = understood(call.door.reading(), path)
        url = publish(target, _USUAL_SECONDS)
        return ToolResult(
            f"Published {shown(target)} as it is now. Give this link exactly; it works for an hour:\n{url}"
        )

    return Tool(
        "publish",
        "Get a link to a file, for a person to open or download. Anyone who has the link can read the file for an "
        "hour. It shows the file as it is now: publish again after a change. A web page must hold its own styles, "
        "scripts and images.",
        object_of({"path": path_to("The file")}),
        perform,
    )
