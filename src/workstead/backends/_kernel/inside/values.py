"""A cell's last expression, as JSON: itself where JSON can hold it, and otherwise its `repr`."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Callable
from typing import Any

from .frames import VALUE_BYTES

_DEEPEST = 100
_LARGEST_INTEGER_BITS = 14_000  # Python reads up to 4,300 digits
_KEPT_CHARACTERS = 64 << 10


class _NotJsonError(Exception):
    pass


def encode(value: Any, notice: Callable[[str], None]) -> bytes:
    try:
        plain = _Walk().plain(value, 0)
    except _NotJsonError:
        plain = value if isinstance(value, str) else _repr(value, notice)
    if not isinstance(plain, str) or len(plain) <= VALUE_BYTES:
        data = json.dumps(plain, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")
        if len(data) <= VALUE_BYTES:
            return data
    notice(f"The value passes {VALUE_BYTES >> 20} MiB, so it is given as text, cut short. Write it to a file instead.")
    text = plain if isinstance(plain, str) else repr(plain)
    return json.dumps(text[:_KEPT_CHARACTERS] + "…").encode()


def _repr(value: Any, notice: Callable[[str], None]) -> str:
    try:
        return repr(value)
    except Exception as error:
        notice(f"The value's repr raised {type(error).__name__}, so only its type is given.")
        return f"<{type(value).__name__}>"


class _Walk:
    """Gives up as soon as the value is sure to be too large."""

    def __init__(self) -> None:
        self._room = VALUE_BYTES

    def plain(self, value: Any, depth: int) -> Any:
        is_scalar = isinstance(value, getattr(sys.modules.get("numpy"), "generic", ()))
        if is_scalar and value.dtype.kind in "biuf":
            value = value.item()
        self._room -= len(value) if isinstance(value, str) and value else 1
        if self._room < 0 or depth > _DEEPEST:
            raise _NotJsonError
        if value is None or isinstance(value, str) or (isinstance(value, float) and math.isfinite(value)):
            return value
        if isinstance(value, int) and value.bit_length() <= _LARGEST_INTEGER_BITS:
            return value
        if isinstance(value, list) or type(value) is tuple:  # a named tuple would lose its names
            return [self.plain(item, depth + 1) for item in value]
        if isinstance(value, dict) and all(isinstance(key, str) for key in value):
            return {self.plain(key, depth): self.plain(item, depth + 1) for key, item in value.items()}
        raise _NotJsonError
