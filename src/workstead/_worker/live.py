"""Run a script with its output streamed as bytes, its input fed as it comes, and the host's commands at hand."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cache, partial

from bashkit import Bash, CommandContext

from workstead._worker.files import RemoteFiles
from workstead._worker.host import Host
from workstead._worker.touch import touch

_INPUT_POLL = 0.005

Command = Callable[[CommandContext], Awaitable[int]]


def run_live(shell: Bash, host: Host, files: RemoteFiles, source: str, commands: list[str], has_input: bool) -> int:
    files.system.load()
    shell.add_command("touch", _as_command(partial(touch, files)))
    for name in commands:
        shell.add_command(name, _as_command(partial(_call_host, host, files)))
    if has_input:
        source = _with_input(shell, host, source)

    async def stdout(data: bytes) -> None:
        host.tell("output", "stdout", data)

    async def stderr(data: bytes) -> None:
        host.tell("output", "stderr", data)

    async def execute() -> int:
        result = await shell.execute(source, stdout=stdout, stderr=stderr, capture=0)
        if not result.error:
            return result.exit_code
        await stderr(f"bash: {result.error}\n".encode())
        if result.error.startswith("parse error"):
            return 2
        files.notices.append(f"The shell isolate stopped this script: {result.error}.")
        return result.exit_code or 1

    return _loop().run_until_complete(execute())


@cache
def _loop() -> asyncio.AbstractEventLoop:
    return asyncio.new_event_loop()


def _as_command(function: Command) -> Command:
    async def command(context: CommandContext) -> int:
        try:
            return await function(context)
        except BrokenPipeError:
            return 141

    return command


async def _call_host(host: Host, files: RemoteFiles, context: CommandContext) -> int:
    stdin = b"".join([piece async for piece in context.stdin])
    exit_code, stdout, stderr = host.call("command", context.name, context.argv, stdin, context.cwd, context.env)
    files.forget()
    if stderr:
        await context.stderr.write(stderr)
    if stdout:
        await context.stdout.write(stdout)
    return int(exit_code)


def _with_input(shell: Bash, host: Host, source: str) -> str:
    """The engine takes no input of its own, so pipe it in. The script stays on line 1, for its errors' sake."""
    ended = False

    async def feed(context: CommandContext) -> int:
        with suppress(BrokenPipeError):
            while not ended and (piece := host.call("input")) != b"":
                await (asyncio.sleep(_INPUT_POLL) if piece is None else context.stdout.write(piece))
        return 0

    async def end(context: CommandContext) -> int:
        nonlocal ended
        ended = True  # or the pipeline would wait for input that nobody will read
        return int(context.argv[0])

    shell.add_command("__feed_input", feed)
    shell.add_command("__end_input", end)
    return f"__feed_input | {{ ( :; {source}\n\n); __end_input $?; }}"
