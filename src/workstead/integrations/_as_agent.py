"""What the Pydantic AI and Deep Agents backends both do on an agent's behalf."""

import asyncio
import errno
import posixpath
from collections.abc import Callable

import workstead
from workstead._errors import file_error
from workstead.aio._bridge import in_own_thread, in_thread

READ, WRITE = 0o400, 0o200


def require_permission(files: workstead.Files, path: str, bit: int) -> None:
    """`ws.fs` is not stopped by modes, but both frameworks expect a file tool to fail where `cat` or `>` would.

    A path that is not there yet goes by the nearest directory above it.
    """
    judged = path
    while not files.exists(judged):
        if bit == READ or judged == (judged := posixpath.dirname(judged.rstrip("/"))):
            return  # the operation has a better error
    stat = files.stat(judged)
    if (judged == path or stat.is_dir) and not stat.mode & bit:
        raise file_error(errno.EACCES, path, f"the mode of {judged} is {stat.mode:03o}")


async def result_or_kill(start: Callable[[], workstead.Run]) -> workstead.Result:
    """Cancelling this kills the command."""
    run = await in_thread(start, lambda unwanted: unwanted.kill())
    try:
        return await in_own_thread(run.result)
    except asyncio.CancelledError:
        run.kill()
        raise


def stderr_with_notices(result: workstead.Result) -> str:
    """Neither framework has a field for notices, or for how a run ended."""
    notes = [notice for notice in result.notices if f"workstead: {notice}" not in result.stderr]
    if result.status != "completed":
        notes.append(_ENDINGS[result.status])
    return joined(result.stderr, "".join(f"workstead: {note}\n" for note in notes))


def joined(first: str, second: str) -> str:
    """With `second` starting on a line of its own."""
    return first + ("\n" if first and second and not first.endswith("\n") else "") + second


_ENDINGS = {
    "timed_out": "The command timed out, and was killed.",
    "cancelled": "The command was cancelled before it finished.",
    "refused": "The command was refused, and its changes were not saved.",
    "lost": "The command was lost: what ran it died before it finished.",
}
