"""Turn TypeScript into JavaScript, with the build of oxc that quickjs-rs ships. Types are dropped, not checked."""

import bisect
import functools

import wasmtime

from workstead._worker.javascript.compiled import TYPESCRIPT, compiled
from workstead._worker.javascript.guest import FAILURES, Guest, wasi_linker

_STRIP_TYPES = 1 | 1 << 8
_CHANGED, _UNCHANGED = 0, 1
_MEMORY = 192 << 20
_LONGEST_SEARCH = 1 << 20  # each step of the search for a fault parses the source again


class TypeScriptError(Exception):
    def __init__(self, message: str, line: int | None) -> None:
        super().__init__(message)
        self.line = line


def to_javascript(source: str, cache: str | None) -> str:
    guest = Guest(*_compiler(cache), _MEMORY, "qjst_alloc")
    try:
        is_done, text = _transform(guest, source)
        if is_done:
            return text
        raise TypeScriptError(text, _faulty_line(guest, source, text) if len(source) < _LONGEST_SEARCH else None)
    except FAILURES:
        problem = f"This is too large or too deeply nested to read as TypeScript in {_MEMORY >> 20} MiB of memory"
        raise TypeScriptError(problem, None) from None
    finally:
        guest.close()


@functools.cache
def _compiler(cache: str | None) -> tuple[wasmtime.Linker, wasmtime.Module]:
    return wasi_linker(), compiled(TYPESCRIPT, cache)


def _transform(guest: Guest, source: str) -> tuple[bool, str]:
    """Whether it worked, and the code or the first complaint."""
    name, code = b"source.ts", source.encode()
    address = guest.place(name + code)
    status = guest.call("qjst_transform", address, len(name), address + len(name), len(code), _STRIP_TYPES)
    guest.call("qjst_free", address, len(name + code))
    if status == _UNCHANGED:
        return True, source
    kind = "result" if status == _CHANGED else "error"
    text = guest.read(guest.call(f"qjst_{kind}_ptr"), guest.call(f"qjst_{kind}_len")).decode(errors="replace")
    return (True, text) if status == _CHANGED else (False, text.partition("source.ts: ")[2] or text)


def _faulty_line(guest: Guest, source: str, complaint: str) -> int:
    """oxc's complaints come without a place, so find the fewest lines that draw the same one."""
    lines = source.rstrip().split("\n")

    def draws_it(count: int) -> bool:
        # A parser that gets past these lines complains of the invalid character, and not of an early end.
        return _transform(guest, "\n".join([*lines[:count], "\x01"]))[1].startswith(complaint)

    return bisect.bisect_left(range(len(lines)), True, 1, key=draws_it)
