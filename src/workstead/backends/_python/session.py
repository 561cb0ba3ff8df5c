"""The host's half of a Python run: its variables, its input and output, and the application's functions."""

import errno
import json
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

from workstead._errors import UnavailableError
from workstead._runtime.job import Job
from workstead._worker.python import limits
from workstead._worker.python.limits import UnsupportedError
from workstead.backends import _callbacks
from workstead.backends._line import Line, StoppedError
from workstead.backends._python.file_calls import FileCalls
from workstead.backends._python.scratch_journal import ScratchJournal
from workstead.backends._reset import without_reset

Functions = Mapping[str, Callable[..., Any]]


class PythonSession:
    def __init__(self, functions: Functions, program: str) -> None:
        self._functions = functions
        self._program = program

    def run(self, job: Job) -> int:
        job._repeatable = True
        with closing(Line(job)) as line, closing(ScratchJournal(job._view.scratch)) as journal:
            run = _Run(job, line, journal, self._functions)
            try:
                return run.perform(self._program)
            except StoppedError:
                if job._run._signals.ended_by == "timed_out":
                    job._explain("This run passed its time limit. Its writes stand, and its variables were not kept.")
                else:
                    job.notice("This run was stopped, so its variables were not kept.")
                return 128 + line.signal
            except UnsupportedError as why:
                job._discarded = True
                journal.reverse()
                stands = " Its calls to the application's functions stand." * run.has_called
                job._explain(
                    f"The Python isolate cannot run this: {why}. No file or variable was changed.{stands} "
                    "Use the container backend, with python3."
                )
                return 1

    def close(self) -> None:
        """The workers belong to the pool."""


class _Run:
    def __init__(self, job: Job, line: Line, journal: ScratchJournal, functions: Functions) -> None:
        self.has_called = False
        self._job = job
        self._line = line
        self._functions = functions
        self._output_bytes = 0
        self._calls = FileCalls(job._view, journal).by_name
        self._calls.update(input=self._input, function=self._function)

    def perform(self, program: str) -> int:
        job = self._job
        if len(job.source.encode(errors="surrogateescape")) > limits.SOURCE:
            raise UnsupportedError(f"its source passes the limit of {limits.SOURCE >> 20} MiB")
        source, is_reset = without_reset(job.source)
        stored = job._variables.load()
        keeps = not job._secret_files
        request = (program, source, job.cwd, job.env, job.args, [*self._functions], None if is_reset else stored, keeps)
        ending, *details = self._line.ask("python", request, self._answer)
        if ending == "unavailable":
            raise UnavailableError(f"The Python isolate could not start. Reinstall workstead[python]. ({details[0]})")
        if ending == "unsupported":
            raise UnsupportedError(details[0])
        exit_code, value, job._variables.kept = details
        job.value = None if value is None else json.loads(value)
        if not keeps:
            job.notice("This run had secret files, so its variables were not kept.")
        return int(exit_code)

    def _answer(self, kind: str, details: list[Any]) -> tuple[int, Any] | None:
        if kind == "notice":
            self._job.notice(*details)
        elif kind == "cpu":
            self._job._view.warden.authority.recorder.count("cpu_seconds", *details)
        elif kind == "output":
            self._output_bytes += len(details[1])
            if self._output_bytes > limits.OUTPUT:
                raise UnsupportedError(f"its output passed the limit of {limits.OUTPUT >> 20} MiB")
            self._job.write(*details)
        else:
            try:
                return 0, self._calls[kind](*details)
            except OSError as error:
                return error.errno or errno.EIO, error.strerror
        return None

    def _input(self) -> bytes:
        piece: bytes = _callbacks.abandonable(self._job.read, self._line.check_alive) if self._job.has_input else b""
        self._line.check_alive()
        return piece

    def _function(self, name: str, arguments: str) -> tuple[list[str], str]:
        """The answer as JSON, after an empty list. Or the classes of what it raised, and the message."""
        self._job._escape(f"it calls {name}")
        self.has_called = True
        args, kwargs = json.loads(arguments)
        try:
            answer = _callbacks.abandonable(
                lambda: _callbacks.call(self._functions[name], *args, **kwargs), self._line.check_alive
            )
        except (Exception, SystemExit) as error:
            return [kind.__name__ for kind in type(error).__mro__ if kind.__module__ == "builtins"], str(error)
        try:
            text = json.dumps(answer)
        except (TypeError, ValueError, RecursionError) as error:
            return ["TypeError"], f"{name}() must return a JSON value: {error}"
        if len(text) > limits.FILE:
            return ["ValueError"], f"what {name}() returned passes the limit of {limits.FILE >> 20} MiB"
        return [], text
