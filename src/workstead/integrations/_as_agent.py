"""What the adapters have in common when they act on an agent's behalf."""

import asyncio
import errno
import posixpath
import shlex
from collections.abc import Sequence
from contextlib import suppress

import workstead
from workstead._errors import AccessError, InvalidArgumentError, file_error
from workstead.aio._bridge import in_own_thread, in_thread

WORKING_DIR = "/workspace"
READ, WRITE = 0o400, 0o200
_MOST_LINKS = 40


def catch_up(workspace: workstead.Workspace) -> None:
    """Let `fs` see what an unfinished command has written."""
    with suppress(AccessError):  # a token that can only read has started none
        workspace.history.checkpoint()


def require_permission(files: workstead.Files, path: str, bit: int) -> None:
    """Modes do not stop `ws.fs`, but Pydantic AI and Deep Agents expect a tool to fail where `cat` or `>` would.

    A path that is not there yet goes by the nearest directory above it.
    """
    judged = path
    while not files.exists(judged):
        if bit == READ or judged == (judged := posixpath.dirname(judged.rstrip("/"))):
            return  # the operation has a better error
    stat = files.stat(judged)
    if (judged == path or stat.is_dir) and not stat.mode & bit:
        raise file_error(errno.EACCES, path, f"the mode of {judged} is {stat.mode:03o}")


def realpath(files: workstead.Files, path: str) -> str:
    resolved, links = "/", 0
    waiting = posixpath.join(WORKING_DIR, path).split("/")[::-1]
    while waiting:
        step = posixpath.normpath(posixpath.join(resolved, waiting.pop()))
        if (target := link_target(files, step)) is None:
            resolved = step
            continue
        if (links := links + 1) > _MOST_LINKS:
            raise file_error(errno.ELOOP, path)
        waiting += target.split("/")[::-1]
        if target.startswith("/"):
            resolved = "/"
    return resolved


def link_target(files: workstead.Files, path: str) -> str | None:
    try:
        is_link = files.exists(path, follow_symlinks=False) and files.stat(path, follow_symlinks=False).is_symlink
    except PermissionError:  # outside the trees, or above them
        return None
    return files.readlink(path) if is_link else None


def script_of(command: Sequence[str]) -> str:
    if not command:
        raise InvalidArgumentError("The command is empty. Give a program's name.")
    # The first word is always quoted, or bash would take `A=b` for an assignment and `if` for a keyword.
    program = "'" + command[0].replace("'", "'\\''") + "'"
    return " ".join([program, *map(shlex.quote, command[1:])])


async def result_or_kill(run: workstead.Run) -> workstead.Result:
    """Cancelling this kills the command."""
    try:
        return await in_own_thread(run.result)
    except asyncio.CancelledError:
        await asyncio.shield(in_thread(run.kill))
        raise


def remarks(result: workstead.Result, shown: str) -> str:
    """Lines to follow the output `shown`, since no framework has a field for notices, or for how a run ended."""
    notes = [notice for notice in result.notices if f"workstead: {notice}" not in shown]
    if result.status != "completed":
        notes.append(_ENDINGS[result.status])
    return joined(shown, "".join(f"workstead: {note}\n" for note in notes))[len(shown) :]


def joined(first: str, second: str) -> str:
    """With `second` starting on a line of its own."""
    return first + ("\n" if first and second and not first.endswith("\n") else "") + second


_ENDINGS = {
    "timed_out": "The command timed out, and was killed.",
    "cancelled": "The command was cancelled before it finished.",
    "refused": "The command was refused, and its changes were not saved.",
    "lost": "The command was lost: what ran it died before it finished.",
}
