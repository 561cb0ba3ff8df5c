"""The guest's `re`, answered by CPython's. Monty's own differs without a word on `$`, `\\1x` and empty matches."""

import re
from typing import Any

from workstead._worker.python.limits import UnsupportedError

_Described = tuple[tuple[tuple[int, int], ...], tuple[Any, ...], int | None]  # spans, groups from 0, the last group


def answer(method: str, source: str | bytes, flags: int, *args: Any) -> Any:
    if flags & re.DEBUG:
        raise UnsupportedError("it uses re.DEBUG")
    if method == "escape":
        return re.escape(source)
    pattern: re.Pattern[Any] = re.compile(source, flags)
    match method:
        case "compile":
            return pattern.flags, pattern.groups, dict(pattern.groupindex), repr(pattern)
        case "search" | "match" | "fullmatch":
            found = getattr(pattern, method)(*args)
            return found and _described(found)
        case "finditer":
            return [_described(found) for found in pattern.finditer(*args)]
        case "findall" | "split" | "subn":
            return getattr(pattern, method)(*args)
    raise UnsupportedError(f"it uses re.{method}")


def _described(found: re.Match[Any]) -> _Described:
    return found.regs, (found[0], *found.groups()), found.lastindex
