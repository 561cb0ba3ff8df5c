"""Run a module in a fresh isolate, which is a copy of one that has already loaded `core/` and `lib/`."""

import errno
import json
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from workstead._worker.host import Host
from workstead._worker.javascript import limits, wire
from workstead._worker.javascript.guest import FAILURES, GuestMemoryError
from workstead._worker.javascript.lib import FUNCTIONS
from workstead._worker.javascript.modules import BRIDGE, Modules, syntax_error
from workstead._worker.javascript.quickjs import Factory, Isolate, Snapshot, ThrownError
from workstead._worker.javascript.typescript import TypeScriptError

_HERE = os.path.dirname(__file__)
_CORE = ("bridge", "errors", "values", "events", "loop", "timers", "process", "main")
_OUT_OF_MEMORY = f"RangeError: Out of memory. A JavaScript run may use {limits.MEMORY >> 20} MiB.\n"
_OVERFLOW = "RangeError: Maximum call stack size exceeded. The JavaScript isolate's stack holds 2,000 to 5,000 calls."


class _Ended(BaseException):
    """Unwinds the guest, in a way that no script can catch."""

    def __init__(self, exit_code: int, value: bytes | None = None) -> None:
        self.outcome = (exit_code, value)


class JavaScriptEngine:
    # These are made for the first job, which says where compiled code is kept.
    _factory: Factory
    _isolate: Isolate

    def __init__(self, host: Host) -> None:
        self._host = host
        self._snapshot: Snapshot | None = None
        self._is_fresh = False
        self._hooks: dict[str, int] = {}  # the functions that `core/main.js` hands over
        self._node_modules: list[str] = []
        self._functions: dict[str, Callable[..., Any]] = {
            **FUNCTIONS,
            "engine.stack": lambda frames: self._modules.describe_stack(frames),
        }

    def prepare(self) -> None:
        if not self._is_fresh:
            self._isolate.close()
            self._isolate, self._is_fresh = self._factory.new(self._snapshot), True

    def run(self, cache: str | None, name: str, source: str, settings: bytes) -> tuple[int, bytes | None]:
        """Returns the exit code, and the value as JSON."""
        self._modules = Modules(self._host, cache, self._node_modules, self._exports_of)
        self._written = 0
        if self._snapshot is None:
            self._build(cache)
        self._is_fresh = False
        try:
            self._isolate.release(self._hook("begin", self._isolate.new_packet((settings, []))))
            self._guarded(lambda: self._hook("follow", self._start(name, source)))
            while True:
                self._guarded(self._turn)
        except _Ended as ended:
            return ended.outcome
        except (*FAILURES, ThrownError) as failure:
            self._host.tell("output", "stderr", self._explain(failure).encode())
            return 1, None

    def resolve(self, importer: str, specifier: str) -> str | None:
        return self._modules.resolve(importer, specifier)

    def load(self, name: str) -> str | None:
        return self._modules.load(name)

    def on_call(self, name: bytes, arguments: tuple[int, ...]) -> int:
        isolate = self._isolate
        kind = name.decode().removeprefix("native_")
        if kind == "hook":
            self._hooks[isolate.utf8(arguments[0]).decode()] = isolate.keep(arguments[1])
            return isolate.keep(isolate.undefined)
        text, blobs = isolate.utf8(arguments[0]), [isolate.bytes_of(handle) for handle in arguments[1:]]
        if kind in ("stdout", "stderr"):
            self._write(kind, blobs[0] if blobs else text)
            return isolate.keep(isolate.undefined)
        if kind == "end":
            exit_code, _, value = text.partition(b" ")
            raise _Ended(int(exit_code), value or None)
        if len(text) > limits.CALL or sum(map(len, blobs)) > limits.CALL:
            reply = wire.pack({"message": wire.TOO_LARGE, "errno": errno.EFBIG, "code": "EFBIG"}, None)
        elif kind == "local":
            reply = wire.answer(self._functions, (text, blobs))
        else:
            reply = self._host.call(kind, text, blobs)
        return isolate.new_packet(reply)

    def _build(self, cache: str | None) -> None:
        self._factory = Factory(self, cache)
        self._isolate = self._factory.new(None)
        isolate = self._isolate
        for native in ("hook", "call", "start", "wait", "local", "stdout", "stderr", "end"):
            isolate.set_global_function(f"native_{native}".encode())
        library = sorted(name for name in os.listdir(os.path.join(_HERE, "lib")) if name.endswith(".js"))
        for path in [*(f"core/{name}.js" for name in _CORE), *(f"lib/{name}" for name in library)]:
            with open(os.path.join(_HERE, path), encoding="utf-8") as file:
                source = file.read()
            name = f"internal:{path}"
            try:
                isolate.evaluate(name, source if name == BRIDGE else f'import {{ internal }} from "{BRIDGE}";{source}')
                isolate.run_jobs()
                if rejection := isolate.take_unhandled():
                    raise ThrownError(rejection[0])
            except ThrownError as thrown:
                problem = isolate.utf8(self._hook("describe", thrown.handle))
                self._host.tell("output", "stderr", b"%s failed to load: %s\n" % (path.encode(), problem))
                raise
        self._node_modules += json.loads(isolate.utf8(self._hook("defined")))
        self._snapshot = isolate.snapshot()
        self._modules.has_parsed = False

    def _start(self, name: str, source: str) -> int:
        """Valid JavaScript keeps its meaning: the source is read as TypeScript only if it does not parse."""
        isolate, modules = self._isolate, self._modules
        try:
            return isolate.evaluate(name, modules.prepared(name, source, is_typescript=False, is_main=True))
        except ThrownError as thrown:
            if modules.has_parsed:
                raise
            try:
                code = modules.prepared(name, source, is_typescript=True, is_main=True)
            except TypeScriptError as error:
                other = isolate.new_packet(wire.pack(syntax_error(name, error), error.line))
                raise ThrownError(self._hook("later", thrown.handle, other)) from None
        return isolate.evaluate(name, code)

    def _turn(self) -> None:
        isolate = self._isolate
        isolate.run_jobs()
        while rejection := isolate.take_unhandled():
            isolate.release(self._hook("rejected", *rejection), *rejection)
        isolate.release(self._hook("turn"))

    def _guarded(self, work: Callable[[], object]) -> None:
        try:
            work()
        except ThrownError as thrown:
            self._isolate.use_reserve()
            self._isolate.release(self._hook("uncaught", thrown.handle), thrown.handle)

    def _hook(self, name: str, *arguments: int) -> int:
        return self._isolate.call(self._hooks[name], *arguments)

    def _exports_of(self, name: str) -> list[str] | None:
        try:
            found = self._hook("exports", self._isolate.new_packet(wire.pack(None, name)))
        except ThrownError:
            return None
        return list(json.loads(self._isolate.utf8(found)))

    def _write(self, stream: str, data: bytes) -> None:
        self._written += len(data)
        if self._written > limits.OUTPUT:
            problem = (
                f"\nRangeError: A JavaScript run may print {limits.OUTPUT >> 20} MiB of output. Write to a file.\n"
            )
            self._host.tell("output", "stderr", problem.encode())
            raise _Ended(1)
        self._host.tell("output", stream, data)

    def _explain(self, failure: Exception) -> str:
        isolate = self._isolate
        if isolate.has_overflowed(failure):
            frames = ""
            with suppress(*FAILURES, ThrownError):
                isolate.move_to_spare_stack()
                frames = isolate.utf8(self._hook("frames")).decode()
            return f"{_OVERFLOW}{frames}\n"
        if isinstance(failure, GuestMemoryError) or isolate.is_nearly_full:
            return _OUT_OF_MEMORY
        return "Error: The JavaScript engine failed on this script. Run it with node in the container.\n"
