"""What a new process would get from its run: streams, directory, environment and the limit on a file's size."""

from __future__ import annotations

import ctypes
import io
import os
import resource
import sys
import time
from contextlib import suppress
from typing import Any


class Surroundings:
    def __init__(self) -> None:
        self._applied = dict(os.environ)
        self._own: dict[str, str | None] = {}  # what cells have set or removed, which lasts like any variable
        self._paths: list[str] = []
        self._libc = ctypes.CDLL(None)

    def take_streams(self, streams: list[int]) -> None:
        for number, fd in enumerate(streams):
            os.dup2(fd, number)
        sys.stdin = sys.__stdin__ = open(0, encoding="utf-8", errors="surrogateescape", closefd=False)  # type: ignore[misc]  # noqa: SIM115
        for number, name, errors in ((1, "stdout", "surrogateescape"), (2, "stderr", "backslashreplace")):
            if _is_unusable(getattr(sys, name, None)):
                raw = io.FileIO(number, "w", closefd=False)
                setattr(sys, name, io.TextIOWrapper(raw, "utf-8", errors, write_through=True))

    def enter(self, cell: dict[str, Any]) -> None:
        for name in {*self._applied, *os.environ}:
            if os.environ.get(name) != self._applied.get(name):
                self._own[name] = os.environ.get(name)
        wanted = {**cell["defaults"], **self._own, **cell["env"]}
        self._applied = {name: value for name, value in wanted.items() if value is not None}
        for name in set(os.environ) - set(self._applied):
            del os.environ[name]
        os.environ.update(self._applied)
        time.tzset()

        for path in self._paths:
            with suppress(ValueError):
                sys.path.remove(path)
        self._paths = [path for path in cell["env"].get("PYTHONPATH", "").split(":") if path]
        sys.path[1:1] = self._paths

        # Only the soft limit, since a hard one could not follow a policy that is later relaxed.
        hard = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
        sizes = [size for size in (cell["largest_file"], hard) if size is not None and 0 <= size < 1 << 63]
        resource.setrlimit(resource.RLIMIT_FSIZE, (min(sizes, default=hard), hard))
        os.chdir(cell["cwd"])

    def leave(self) -> None:
        for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
            with suppress(Exception):
                stream.flush()  # type: ignore[union-attr]
        self._libc.fflush(None)
        if null := os.open(os.devnull, os.O_RDONLY):  # 0 itself, if the cell closed that
            os.dup2(null, 0)
            os.close(null)
        for number in (1, 2):  # a later descriptor must not get the number of one that the cell closed
            try:
                os.fstat(number)
            except OSError:
                os.dup2(0, number)


def _is_unusable(stream: Any) -> bool:
    try:
        return stream is None or bool(getattr(stream, "closed", False))
    except ValueError:  # it was detached
        return True
