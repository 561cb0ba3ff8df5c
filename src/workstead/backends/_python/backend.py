"""`Python`."""

import builtins
import keyword
import os
from collections.abc import Callable, Mapping
from functools import cache
from importlib.util import find_spec
from typing import Any

from workstead._errors import InvalidArgumentError, UnavailableError
from workstead._runtime.backend import Context, Session
from workstead._worker.python import limits

_NOT_INSTALLED = "The Python isolate is not installed. Install it with: pip install 'workstead[python]'"


class Python:
    """A subset of Python that starts in milliseconds, and whose variables last from run to run.

    `functions` become the script's globals. They run in the application's process, take and return JSON values,
    may be plain or async, and cannot be stored.

        ws = workstead.open("demo", backends=[Python(functions={"price": lambda item: 3})])
        ws.run("total = 2 * price('tea')", backend="python")
        ws.run("total + 1", backend="python").value  # 7
    """

    def __init__(
        self, *, id: str = "python", read_only: bool = False, functions: Mapping[str, Callable[..., Any]] | None = None
    ) -> None:
        self.id = id
        self.read_only = read_only
        if not isinstance(functions, Mapping | None):
            raise InvalidArgumentError("functions maps names to functions, as in {'price': price}.")
        self.functions = dict(functions or {})
        for name, function in self.functions.items():
            if not _is_free_name(name) or not callable(function):
                raise InvalidArgumentError(
                    f"functions maps Python names to functions; the entry {name!r} does not. "
                    "A name cannot be a keyword, a builtin or 'args', or start with an underscore."
                )

    @property
    def description(self) -> str:
        custom = f" It can also call these functions, with JSON values: {', '.join(self.functions)}."
        return (
            "A subset of Python that starts at once. Give Python source, not a shell command. The last expression is "
            "the value, and variables last from run to run (a first line of %reset clears them). It has open, print, "
            "the workspace's own modules, and the common parts of pathlib, os, sys, json, re, csv, math, datetime, "
            "time, collections, itertools, functools, dataclasses, statistics, decimal, random, hashlib, base64 and "
            "tomllib. It has no installed packages, network, subprocess, shutil, glob, io, yield, super(), "
            "decorated methods or subclasses of built-in types (exceptions too): use the container for those. A run "
            "that meets something unsupported says so and changes nothing. "
            f"Limits: {limits.MEMORY >> 20} MiB of memory, files up to {limits.FILE >> 20} MiB, "
            f"{limits.VARIABLES >> 20} MiB of variables, a value of {limits.VALUE >> 20} MiB."
        ) + custom * bool(self.functions)

    def start(self, context: Context) -> Session:
        from workstead.backends._python.session import PythonSession

        if problem := self._not_installed():
            raise UnavailableError(problem)
        return PythonSession(self.functions, _program())

    def _options(self) -> dict[str, Any]:
        return {"read_only": self.read_only}

    def _not_installed(self) -> str | None:
        return None if find_spec("pydantic_monty") else _NOT_INSTALLED


def _is_free_name(name: object) -> bool:
    if not isinstance(name, str) or not name.isidentifier():
        return False
    return not (keyword.iskeyword(name) or hasattr(builtins, name) or name == "args" or name.startswith("_"))


@cache
def _program() -> str:
    """Monty's executable: the one installed with its client, whatever PATH holds."""
    from importlib.metadata import distributions

    for distribution in distributions(name="pydantic-monty-runtime"):
        recorded = [str(file.locate()) for file in distribution.files or () if file.name == "monty"]
        for path in (*recorded, str(distribution.locate_file("bin/monty"))):  # pip --target puts it at the latter
            if os.path.isfile(path):
                return os.path.abspath(path)
    raise UnavailableError(_NOT_INSTALLED)
