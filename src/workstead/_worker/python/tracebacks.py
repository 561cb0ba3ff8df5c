"""Tracebacks of our own, since Monty forgets an exception's past at every `with`, `finally` or `except` it passes.

Each statement notes its line, and each block that an exception leaves tells the guest. That also shows the guest
every exception before the script can catch it, which is how a missing feature cannot go unnoticed.
"""

import ast
import io
import traceback
from functools import cache
from typing import Any

Frame = tuple[str, str, int]  # the key of its source, its function, its line

_LINE = "_workstead_line"
_LONGEST_LINE = 300


def traced(statements: list[ast.stmt], key: str) -> list[ast.stmt]:
    return _Tracer(key, "<module>").scope(statements)


def formatted(frames: list[Frame], sources: dict[str, list[str]], kind: str, message: str) -> str:
    """`frames` has the innermost first. `sources` has, by key, the name to show and the text."""

    @cache
    def lines(key: str) -> list[str]:
        return io.StringIO(sources[key][1], newline=None).readlines()

    stack = traceback.StackSummary.from_list(
        [
            (sources[key][0], line, function, "".join(lines(key)[line - 1 : line]).strip()[:_LONGEST_LINE])
            for key, function, line in reversed(frames)
            if key in sources
        ]
    )
    return f"Traceback (most recent call last):\n{''.join(stack.format())}{kind}{': ' * bool(message)}{message}\n"


class _Tracer:
    def __init__(self, key: str, function: str) -> None:
        self._key = key
        self._function = function

    def scope(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        return self._watched(self._block(statements), leaves=True)

    def _block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        marked = []
        for statement in statements:
            if not isinstance(statement, ast.If | ast.While):
                marked.append(_note(statement.lineno))
            self._enter(statement)
            marked.append(statement)
        return marked

    def _enter(self, node: Any) -> None:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            node.body = _Tracer(self._key, node.name).scope(node.body)
        elif isinstance(node, ast.ClassDef):  # Monty takes little but definitions here
            for member in node.body:
                self._enter(member)
        else:
            for part in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
                for field in {"body", "orelse", "finalbody"}.intersection(part._fields):
                    setattr(part, field, self._block(getattr(part, field)))
        if isinstance(node, ast.If | ast.While):  # in the test, so that a chain of `elif` stays flat
            note = ast.NamedExpr(ast.Name(_LINE, ast.Store()), ast.Constant(node.lineno))
            node.test = ast.BoolOp(ast.And(), [note, node.test])
        elif isinstance(node, ast.For):
            node.body.append(_note(node.lineno))
        elif isinstance(node, ast.Try | ast.With):
            node.body = self._watched(node.body, leaves=False)

    def _watched(self, body: list[ast.stmt], *, leaves: bool) -> list[ast.stmt]:
        frame = f"({self._key!r}, {self._function!r}, {_LINE})"
        handler = f"_workstead.passing(_workstead_error, {frame}, {leaves}); raise"
        watch: Any = ast.parse(f"try: pass\nexcept Exception as _workstead_error: {handler}").body[0]
        watch.body = body or watch.body
        return [watch]


def _note(line: int) -> ast.stmt:
    return ast.Assign([ast.Name(_LINE, ast.Store())], ast.Constant(line), lineno=line)
