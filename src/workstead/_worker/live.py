"""Run a script with its output streamed as bytes, its input fed as it comes, and the host's commands at hand."""

import asyncio
import re
import shlex
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import cache, partial

from bashkit import Bash, CommandContext

from workstead._worker.files import RemoteFiles
from workstead._worker.host import Host

_INPUT_POLL = 0.005
_SUBSTITUTED = re.compile(r"/dev/fd/[0-9]{2}")

Command = Callable[[CommandContext], Awaitable[int]]
ShellMaker = Callable[[str, dict[str, str]], Bash]  # from a directory and an environment


def run_live(
    shell: Bash,
    host: Host,
    files: RemoteFiles,
    new_shell: ShellMaker,
    source: str,
    commands: list[str],
    programs: list[str],
    has_input: bool,
) -> int:
    files.system.load()
    for name in programs:
        shell.add_command(name, _as_command(partial(_call_program, host, files, new_shell)))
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
    return await _answer(context, exit_code, stdout, stderr)


async def _call_program(host: Host, files: RemoteFiles, new_shell: ShellMaker, context: CommandContext) -> int:
    kind, *details = host.call("program", context.name, files.real_words(context.argv), context.cwd, context.env)
    while kind == "input":
        files.forget()
        kind, *details = host.call("program input", *details, b"".join([piece async for piece in context.stdin]))
    files.forget()
    if kind == "engine":
        arguments, reads_input = details
        return await _call_engine(
            new_shell(context.cwd, context.env), context, files.shown_words(arguments or context.argv), reads_input
        )
    return await _answer(context, *details)


async def _call_engine(shell: Bash, context: CommandContext, arguments: Sequence[str], reads_input: bool) -> int:
    """A command that we have replaced is out of reach in its own shell, so run it in another, over the same files."""

    async def feed(inner: CommandContext) -> int:
        async for piece in context.stdin:
            await inner.stdout.write(piece)
        return 0

    async def relay(inner: CommandContext) -> int:
        """Each shell keeps its process substitutions to itself."""
        if context.name == "tee":
            context.fs.write_file(inner.argv[0], b"".join([piece async for piece in inner.stdin]))
        else:
            await inner.stdout.write(context.fs.read_file(inner.argv[0]))
        return 0

    async def stdout(data: bytes) -> None:
        await context.stdout.write(data)

    async def stderr(data: bytes) -> None:
        await context.stderr.write(data)

    shell.add_command("__feed_input", _as_command(feed))
    shell.add_command("__relay", relay)
    arrow = ">" if context.name == "tee" else "<"
    words = (f"{arrow}(__relay {word})" if _SUBSTITUTED.fullmatch(word) else shlex.quote(word) for word in arguments)
    script = " ".join(["__feed_input |" * reads_input, context.name, *words])
    result = await shell.execute(script, stdout=stdout, stderr=stderr, capture=0)
    if result.error:
        await stderr(f"{context.name}: {result.error}\n".encode())
    return result.exit_code


async def _answer(context: CommandContext, exit_code: int, stdout: bytes, stderr: bytes) -> int:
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
