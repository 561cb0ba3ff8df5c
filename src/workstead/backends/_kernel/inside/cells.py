"""Compile and run a cell's source among the variables of those before it."""

from __future__ import annotations
import __future__

import ast
import builtins
import io
import linecache
import sys
from collections.abc import Callable
from types import CodeType, ModuleType
from typing import Any

_CO_COROUTINE = 0x80
_LAZY_ANNOTATIONS = __future__.annotations.compiler_flag
_NO_MAGIC = (
    "The kernel runs plain Python, without IPython's ! and % commands. Use subprocess.run, or the container backend."
)


class Cells:
    def __init__(self) -> None:
        self.count = 0
        self._loop: Any = None
        self._future_flags = 0
        self._launcher = sys.modules["__main__"]  # kept, since it is still running
        # As `__main__`, so that pickle and multiprocessing find what cells define.
        module = sys.modules["__main__"] = ModuleType("__main__")
        self._variables = vars(module)
        self._variables["__builtins__"] = builtins

    def run(self, source: str, args: Any, notice: Callable[[str], None]) -> Any:
        """The value of the last expression."""
        # As a builtin, it gives way to a variable of that name. A run that is given `args` means its own.
        vars(builtins)["args"] = args
        if args is not None:
            self._variables.pop("args", None)
        try:
            parts = _compile(source, f"<cell {self.count}>", self._future_flags)
        except SyntaxError as error:
            if (error.text or "").lstrip().startswith(("!", "%")):
                notice(_NO_MAGIC)
            raise
        self._future_flags |= parts[0].co_flags & _LAZY_ANNOTATIONS
        if any(code.co_flags & _CO_COROUTINE for code in parts):
            return self._run_in_loop(parts)
        return [eval(code, self._variables) for code in parts][-1]

    def _run_in_loop(self, parts: list[CodeType]) -> Any:
        """One loop serves all cells, and turns only while one awaits. So the others can call `asyncio.run`."""
        import asyncio

        async def outcome() -> tuple[Any, BaseException | None]:
            try:
                for code in parts:
                    value = eval(code, self._variables)
                    if code.co_flags & _CO_COROUTINE:
                        value = await value
                return value, None
            except BaseException as error:
                return None, error

        if self._loop is None or self._loop.is_closed():
            self._loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self._loop)
        task = self._loop.create_task(outcome())
        try:
            value, error = self._loop.run_until_complete(task)
        except (KeyboardInterrupt, SystemExit) as stop:
            error = stop
        else:
            if error is None:
                return value
        if not task.done():  # the rest of this cell must not run during a later one
            task.cancel()
            if cancelled := self._loop.run_until_complete(task)[1]:
                error = error.with_traceback(cancelled.__traceback__)
        raise error


def _compile(source: str, name: str, future_flags: int) -> list[CodeType]:
    lines = io.StringIO(source if source.endswith("\n") else source + "\n", newline=None).readlines()
    linecache.cache[name] = (len(source), None, lines, name)
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT | future_flags
    tree: Any = compile("".join(lines), name, "exec", flags | ast.PyCF_ONLY_AST, dont_inherit=True)
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    parts = [compile(tree, name, "exec", flags, dont_inherit=True)]
    if last is not None:
        parts.append(compile(ast.Expression(last.value), name, "eval", flags, dont_inherit=True))
    return parts
