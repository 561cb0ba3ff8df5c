"""`mcp`."""

import os
import signal
import sys
import threading
from argparse import Namespace
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Any

from workstead._cli.command import NAME, argument, command, say, workspace
from workstead._errors import UnavailableError

if TYPE_CHECKING:
    from mcp.server import Server

_ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@command(
    "mcp",
    "serve a workspace's tools to an MCP client, on standard input and output",
    NAME,
    argument("--read-only", action="store_true", help="offer only the tools that change nothing"),
)
def mcp(options: Namespace) -> None:
    import asyncio

    try:
        from workstead.integrations.mcp import server
    except ImportError as error:
        raise UnavailableError(str(error)) from None

    waiting, ending = os.pipe()
    os.set_blocking(ending, False)
    signal.set_wakeup_fd(ending, warn_on_full_buffer=False)  # a signal may come to another thread
    # These stay while the workspace closes: a client that has ended our input may soon send SIGTERM too.
    for number in _ENDINGS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda *_: None)
    failures: list[BaseException] = []

    def serve(serving: "Server[Any]") -> None:
        try:
            asyncio.run(_over_stdio(serving))
        except BaseException as error:
            failures.append(error)
        os.write(ending, b"\0")

    with workspace(options, create=not options.read_only) as ws:
        if sys.stdin.isatty():
            say(f"Serving {ws.name} over MCP. An MCP client should start this command. Press Ctrl-C to end it.")
        # The transport reads and writes in threads that nothing interrupts. Started by a daemon, they are daemons too.
        threading.Thread(target=serve, args=(server(ws, read_only=options.read_only),), daemon=True).start()
        os.read(waiting, 1)
    if failures:
        raise failures[0]


async def _over_stdio(server: "Server[Any]") -> None:
    from mcp.server.stdio import stdio_server

    try:
        async with stdio_server() as (incoming, outgoing):
            # The transport diverts the descriptor, but what waits in Python's buffer would follow it back.
            with redirect_stdout(sys.stderr):
                await server.run(incoming, outgoing, server.create_initialization_options())
    except* ConnectionError:
        pass  # the client has gone
