"""Run a job in a worker, and answer what it asks of the host."""

import functools
import json
import os
import posixpath
from collections.abc import Callable, Mapping
from typing import Any

from workstead._errors import Error, InvalidArgumentError
from workstead._runtime.job import Job
from workstead._worker.javascript import limits, wire
from workstead.backends._javascript.backend import HostModules, check_source
from workstead.backends._javascript.background import Background
from workstead.backends._javascript.calls import handlers_for
from workstead.backends._javascript.host_modules import HostFunctions, exact_json
from workstead.backends._javascript.imports import ImportFailedError, Imports
from workstead.backends._line import Line, StoppedError

_ENTRY = "[eval]"
_STDIN_PIECE = 1 << 20


class JavaScriptSession:
    def __init__(self, modules: Mapping[str, str], host_modules: HostModules) -> None:
        self._modules = modules
        self._host_modules = host_modules

    def run(self, job: Job) -> int:
        check_source(job.source, "This run's source")
        name = posixpath.join(job.cwd, _ENTRY).encode(errors="replace").decode()
        request = (_cache_directory(), name, job.source, _settings(job, name))
        job._repeatable = True
        line = Line(job)
        try:
            with handlers_for(job, line) as handlers:
                conversation = _Conversation(job, line, handlers, self._modules, self._host_modules)
                exit_code, value = conversation.hold(request)
        except StoppedError:
            return 128 + line.signal
        finally:
            line.close()
        if value is not None and len(value) > limits.RESULT:  # the isolate counted characters, not bytes
            job.write("stderr", b"RangeError: The result may be %d MiB of JSON.\n" % (limits.RESULT >> 20))
            return 1
        job.value = value and json.loads(value)
        return int(exit_code)

    def close(self) -> None:
        """The workers belong to the pool."""


class _Conversation:
    def __init__(
        self,
        job: Job,
        line: Line,
        handlers: Mapping[str, Callable[..., Any]],
        modules: Mapping[str, str],
        host_modules: HostModules,
    ) -> None:
        self._job = job
        self._line = line
        self._imports = Imports(job._view, job.cwd, modules, host_modules.keys())
        self._unread = memoryview(b"")
        hosted = HostFunctions(job, line, host_modules)
        self._handlers: dict[str, Callable[..., Any]] = {
            **handlers,
            "engine.stdin": self._read_stdin,
            "engine.functions": hosted.names,
            "engine.invoke": hosted.call_own,
        }
        # Other threads may outlive the run, so whatever a script manages to ask for, they get nothing that has files.
        slow_handlers: dict[str, Callable[..., Any]] = {
            **{name: handler for name, handler in handlers.items() if name.startswith("fetch.")},
            "engine.stdin": self._read_stdin,
            "engine.invoke": hosted.call_given,
        }
        self._background = Background(line, slow_handlers)

    def hold(self, request: tuple[Any, ...]) -> list[Any]:
        try:
            return self._line.ask("javascript", request, self._answer)
        finally:
            self._background.close()

    def _answer(self, kind: str, details: list[Any]) -> tuple[int, Any] | None:
        if kind == "output":
            self._job.write(*details)
            return None
        if kind in ("resolve", "load"):
            try:
                return 0, (None, (self._imports.resolve if kind == "resolve" else self._imports.load)(*details))
            except ImportFailedError as failure:
                return 0, ({"message": str(failure), "code": failure.code}, None)
        if kind == "wait":
            return 0, self._background.next_answer(json.loads(details[0])) or wire.pack(None, None)
        text, blobs = details
        if kind == "call":
            return 0, wire.answer(self._handlers, (text, blobs), own_errors=(Error,))
        self._job._escape("it makes a call that may outlast it")
        return 0, self._background.start((text, blobs))

    def _read_stdin(self) -> bytes:
        unread = self._unread or memoryview(self._job.read())
        self._unread = unread[_STDIN_PIECE:]
        return bytes(unread[:_STDIN_PIECE])


def _settings(job: Job, name: str) -> bytes:
    try:
        args = None if job.args is None else exact_json(job.args)
    except ValueError as error:
        raise InvalidArgumentError(f"args cannot be given to JavaScript: {error}.") from None
    if args is not None and len(args.encode(errors="replace")) > limits.ARGS:
        raise InvalidArgumentError(f"A JavaScript run's args may be {limits.ARGS >> 20} MiB of JSON. Use a file.")
    settings = {"name": name, "cwd": job.cwd, "env": job.env, "args": args}
    return json.dumps(settings | {"memory": limits.MEMORY, "largestResult": limits.RESULT}).encode()


@functools.cache
def _cache_directory() -> str | None:
    """Where workers keep the compiled engine. They cannot find it themselves, having no environment."""
    import platformdirs

    try:
        path = os.path.join(platformdirs.user_cache_dir("workstead"), "wasm")
    except RuntimeError:  # the user has no home
        return None
    return path if os.path.isabs(path) else None
