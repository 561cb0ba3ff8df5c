"""Warnings about a call that succeeded. A server collects them, to pass them on to whoever made the call."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_collected: ContextVar[list[str] | None] = ContextVar("cautions", default=None)


def caution(message: str) -> None:
    if (collected := _collected.get()) is None:
        warnings.warn(message, stacklevel=3)
    else:
        collected.append(message)


@contextmanager
def collecting_cautions() -> Iterator[list[str]]:
    before = _collected.set(collected := list[str]())
    try:
        yield collected
    finally:
        _collected.reset(before)
