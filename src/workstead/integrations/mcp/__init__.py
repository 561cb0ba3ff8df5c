"""A workspace's tools as an MCP server, for any of the `mcp` package's transports.

async with mcp.Client(workstead.integrations.mcp.server(ws)) as client:
    await client.call_tool("exec", {"command": "ls"})
"""

from importlib.util import find_spec

if not (find_spec("mcp") and find_spec("mcp_types")):  # the second came with version 2
    raise ImportError("MCP needs version 2 of the mcp package. Install it: `pip install 'workstead[mcp]'`.", name="mcp")

from workstead.integrations.mcp._server import Access, server, server_for

__all__ = ["Access", "server", "server_for"]
