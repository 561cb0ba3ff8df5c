"""The `history` and `undo` tools."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

from workstead import ConflictError, Error, Step, aio
from workstead._tools.changes import mentions, summary
from workstead._tools.limits import clipped, fitting
from workstead._tools.names import shown_briefly
from workstead._tools.tool import Schema, count, object_of, string
from workstead.aio._bridge import in_thread

_MOST_STEPS = 100
_CHANGES_SHOWN = 10
_ROOTS = ("/workspace", "/home/agent")
_NOT_AIMED_AT_A_PATH = ("run", "git", "undo", "restore")


class HistoryTool(NamedTuple):
    name: str
    description: str
    input_schema: Schema
    perform: Callable[..., Awaitable[str]]  # takes the workspace, then the checked arguments by keyword
    read_only: bool


async def _history(ws: aio.Workspace, limit: int, before: str | None) -> str:
    steps = (await ws.history.steps(limit + 1, before=before))[::-1]
    if not steps:
        return "There are no earlier steps." if before else "There are no steps yet."
    hides = bool((await ws.policy.get()).hidden)
    described = [
        f"{_heading(step)}\n  {await _changes(ws, step, steps[at + 1 : at + 2], hides)}"
        for at, step in enumerate(steps[:limit])
    ]
    shown, _ = fitting(described, limit)
    if len(shown) < len(steps):
        shown.append(f"[There are earlier steps. Continue with before={steps[len(shown) - 1].id}.]")
    return "\n".join(shown)


async def _undo(ws: aio.Workspace, step: str | None) -> str:
    hides = bool((await ws.policy.get()).hidden)
    try:
        undoing = await ws.history.undo(step)
    except (ConflictError, OSError) as error:
        raise (await _without_hidden_paths(ws, error) if hides else error) from None
    changes = await _changes(ws, undoing, await ws.history.steps(1, before=undoing.id) if hides else [], hides)
    notices = [f"[notice: {notice}]" for notice in undoing.notices]
    return "\n".join([f"Undid step {undoing.target}: {changes}", *notices, f"[To redo it, undo step {undoing.id}.]"])


def _heading(step: Step) -> str:
    target = f" {clipped(step.target, 120)!r}" if step.op in _NOT_AIMED_AT_A_PATH else ""
    ending = f"exit code {step.exit_code}" if step.status == "completed" else (step.status or "").replace("_", " ")
    actor = f" by {clipped(step.actor, 60)!r}" if step.actor else ""
    return f"{step.id} {step.op}{target}{actor}" + (f", {ending}" if ending else "")


async def _changes(ws: aio.Workspace, step: Step, earlier: list[Step], hides: bool) -> str:
    """`earlier` holds the step before this one, if history still has it."""
    if not (changes := await in_thread(lambda: step.changes)):
        return "no files changed"
    seen = [
        each
        for each in await in_thread(lambda: mentions(changes, _CHANGES_SHOWN))
        if not hides or await _is_seen(ws, each.path, earlier if each.kind == "removed" else [step])
    ]
    return summary(seen, len(changes))


async def _is_seen(ws: aio.Workspace, path: str, points: list[Step]) -> bool:
    """A step lists hidden paths too, but the files as they were do not."""
    for point in points:
        with suppress(OSError):
            return await _is_listed(await ws.history.at(point.id), path)
    return False


async def _is_listed(files: aio.Files, path: str) -> bool:
    """Asking for a hidden path by name would put a denial in the audit, for a look that the model never took."""
    folder, _, name = path.rpartition("/")
    if path in _ROOTS:
        return True
    try:
        return bool(folder) and await _is_listed(files, folder) and name in await files.listdir(folder)
    except OSError:
        return False


async def _without_hidden_paths(ws: aio.Workspace, error: ConflictError | OSError) -> Exception:
    """The refusal of an undo is worded for the application, which may know what is hidden."""
    if isinstance(error, OSError):
        if not isinstance(error.filename, str) or await _is_listed(ws.fs, error.filename):
            return error
        return Error("That step cannot be undone: it changed a path that policy does not let you change.")
    shown = error.paths[:_CHANGES_SHOWN]
    seen = [clipped(shown_briefly(path), 200) for path in shown if await _is_listed(ws.fs, path)]
    if len(seen) == len(shown):
        return error
    among = f", among them {', '.join(seen)}" if seen else ""
    return Error(f"That step cannot be undone, because later steps changed the same paths{among}.")


TOOLS = (
    HistoryTool(
        "history",
        "List this workspace's steps, newest first, each with its id and the files it changed. Every write, edit, "
        "delete, command and undo is a step, whoever made it. Pass an id to undo.",
        object_of(
            {},
            {
                "limit": count("How many steps to show.", 20) | {"maximum": _MOST_STEPS},
                "before": string("A step's id, to list only the steps before it.", minLength=1),
            },
        ),
        _history,
        read_only=True,
    ),
    HistoryTool(
        "undo",
        "Reverse one step's changes to files, and leave later work alone. If later steps changed the same files, it "
        "fails and changes nothing. It does not reach /tmp, processes, or anything sent over the network. An undo is "
        "a step too: undo it to redo.",
        object_of(
            {},
            {
                "step": string(
                    "A step's id, from history. By default, the newest that changed a file and has not been undone.",
                    minLength=1,
                )
            },
        ),
        _undo,
        read_only=False,
    ),
)
