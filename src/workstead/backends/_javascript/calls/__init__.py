"""What the isolate's Node and web library asks of the host."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from workstead._runtime.job import Job
from workstead.backends._javascript.calls.contents import Contents
from workstead.backends._javascript.calls.names import NAME_CALLS
from workstead.backends._line import Line, StoppedError


@contextmanager
def handlers_for(job: Job, line: Line) -> Iterator[Mapping[str, Callable[..., Any]]]:
    """The handlers of one run. Leaving the block ends its requests."""
    view = job._view.starting_at(job.cwd)
    handlers: dict[str, Callable[..., Any]] = {
        f"fs.{name}": partial(call, view) for name, call in (NAME_CALLS | Contents().calls()).items()
    }
    fetches, has_ended = None, False

    def check_run() -> None:
        line.check_alive()
        if has_ended:
            raise StoppedError

    def fetch(step: str, *details: Any) -> Any:
        nonlocal fetches
        from workstead.backends._javascript.calls.fetching import Fetches  # h11 is slow to import

        fetches = fetches or Fetches(job, check_run)
        return getattr(fetches, step)(*details)

    handlers |= {f"fetch.{step}": partial(fetch, step) for step in ("start", "head", "read", "cancel")}
    try:
        yield handlers
    finally:
        has_ended = True
