"""The `exec` tool."""

import json
from collections.abc import Sequence

from workstead._runtime.backend import Backend, BashBackend
from workstead._runtime.result import Result
from workstead._tools.changes import mentions, summary
from workstead._tools.limits import LINES_LIMIT, clipped, counted
from workstead._tools.result import ToolResult
from workstead._tools.tool import Call, Tool, object_of, string

_OUTPUT_LIMIT = 30_000  # characters, of both streams together
_CHANGES_SHOWN = 20
_NOTICES_SHOWN = 10
_AUTO = "The right choice unless you need one of the others. Runs bash on the cheapest backend that suits the command."
_FOR_A_SERVER = " Start a server in the background: COMMAND > /tmp/log 2>&1 &"


def tool_for(backends: Sequence[Backend], read_only: bool) -> Tool | None:
    offered = [backend for backend in backends if backend.read_only or not read_only]
    if not offered:
        return None
    choices = {
        backend.id: backend.description + (" It cannot change files outside /tmp." if backend.read_only else "")
        for backend in offered
    }
    # `auto` chooses among all of the workspace's backends, so it is offered only where they all are.
    if len(offered) == len(backends) and any(isinstance(backend, BashBackend) for backend in offered):
        choices = {"auto": _AUTO} | choices
    default = next(iter(choices))
    description = (
        "Run a command, and get its output, its exit code and the files it changed. Every command starts afresh in "
        "/workspace, where the other tools' relative paths start too: no cd or shell variable carries over, but "
        f"files do. Nothing can be typed into it. All backends see the same files, and the default is {default}:"
    ) + "".join(f"\n- {id}: {text}" for id, text in choices.items())
    timeout = {"type": "number", "description": "Seconds until it is killed.", "minimum": 0.001, "maximum": 86_400}
    schema = object_of(
        {"command": string("What to run: a bash script, unless the backend takes another language.", minLength=1)},
        {
            "backend": string("Where to run it.", enum=[*choices], default=default),
            "timeout": timeout | {"default": 600},
        },
    )
    harmless = all(backend.read_only for backend in offered)
    return Tool("exec", description, schema, execute, read_only=harmless)


def execute(call: Call, command: str, backend: str, timeout: float) -> ToolResult:
    run = call.runtime.exec(command, backend=backend, timeout=timeout)
    try:
        if call.on_run:
            call.on_run(run)
        result = run.result()
    except BaseException:
        run.kill()  # the caller was interrupted, so nobody is left to wait for it
        raise
    output = _output(result)
    text = "\n".join([*output, *_notes(result, "\n".join(output)), _ending(result, timeout)])
    return ToolResult(text, is_error=result.status != "completed" or result.exit_code != 0, images=result.images)


def _output(result: Result) -> list[str]:
    stdout, stderr, half = result.stdout, result.stderr, _OUTPUT_LIMIT // 2
    parts = []
    if stdout:
        parts.append(_both_ends(stdout, max(half, _OUTPUT_LIMIT - len(stderr))))
    if stderr:
        parts.append("[stderr]\n" + _both_ends(stderr, max(half, _OUTPUT_LIMIT - len(stdout))))
    if result.value is not None:
        parts.append("[value]\n" + _both_ends(json.dumps(result.value, ensure_ascii=False, default=repr), half // 2))
    if result.images:
        parts.append(f"[{counted(len(result.images), 'image')}]")
    return parts or ["[no output]"]


def _both_ends(text: str, most: int) -> str:
    text, lines = text.removesuffix("\n"), LINES_LIMIT // 4
    if len(text) <= most and text.count("\n") < 2 * lines:
        return text
    # Each end loses its cut line, unless that is all it has.
    head = "\n".join(text[: most // 2].split("\n", lines)[:-1]) or text[: most // 2]
    tail = "\n".join(text[-(most // 2) :].rsplit("\n", lines)[1:]) or text[-(most // 2) :]
    advice = "To see it all, send the output to a file in /tmp, then use read or grep on that."
    return f"{head}\n[… The middle of this output is left out. {advice}]\n{tail}"


def _notes(result: Result, shown: str) -> list[str]:
    notices = [notice for notice in result.notices if f"workstead: {notice}" not in shown]
    notes = [f"[notice: {clipped(notice, 600)}]" for notice in notices[:_NOTICES_SHOWN]]
    if len(notices) > _NOTICES_SHOWN:
        notes.append(f"[{len(notices) - _NOTICES_SHOWN:,} more notices]")
    if result.changes:
        notes.append(f"[files: {summary(mentions(result.changes, _CHANGES_SHOWN), len(result.changes))}]")
    return notes


def _ending(result: Result, timeout: float) -> str:
    ending = f"exit code {result.exit_code}, {result.status.replace('_', ' ')}, on {result.backend}"
    if result.status == "timed_out":
        hint = _FOR_A_SERVER if result.backend == "container" else ""
        return f"[{ending}. If it needs more than {timeout:g} seconds, pass a larger timeout.{hint}]"
    return f"[{ending}]"
