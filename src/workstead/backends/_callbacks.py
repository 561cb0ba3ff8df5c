"""Call the application's own functions for a run, which may end before they return."""

import queue
import threading
from collections.abc import Awaitable, Callable
from contextvars import copy_context
from typing import Any

_POLL_SECONDS = 0.02


def call(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call a function, plain or async, to its end."""
    answer = function(*args, **kwargs)
    if not isinstance(answer, Awaitable):
        return answer
    import asyncio

    return asyncio.run(_awaited(answer))


def abandonable(work: Callable[[], Any], check_alive: Callable[[], None]) -> Any:
    """Do work on a thread of its own, so that if it hangs, the run can still time out. Raises what it raises."""
    outcomes: queue.SimpleQueue[tuple[Any, BaseException | None]] = queue.SimpleQueue()

    def settle() -> None:
        try:
            outcomes.put((work(), None))
        except BaseException as error:
            outcomes.put((None, error))

    threading.Thread(target=copy_context().run, args=(settle,), name="workstead-callback", daemon=True).start()
    while True:
        try:
            answer, error = outcomes.get(timeout=_POLL_SECONDS)
        except queue.Empty:
            check_alive()
            continue
        if error is not None:
            raise error
        return answer


async def _awaited(answer: Awaitable[Any]) -> Any:
    return await answer
