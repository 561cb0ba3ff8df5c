"""QuickJS as quickjs-rs builds it. This and `patches.py` depend on that one build, so its version is pinned.

A value is held by a handle: the address of a box that the guest allocates, and that `release` frees.
"""

import os
import struct
from collections.abc import Callable
from typing import NamedTuple, Protocol

import wasmtime

from workstead._worker.javascript.compiled import ENGINE, compiled
from workstead._worker.javascript.guest import Guest, GuestMemoryError, wasi_linker
from workstead._worker.javascript.limits import MEMORY
from workstead._worker.javascript.wire import Packet

_STACK_TOP = 1 << 20  # the stack lies below everything else, so overflowing it traps
_RESERVE = 16 << 20  # past the limit, to report that it was reached
_MOST_JOBS = 100_000  # that one call of `execute_pending_jobs` runs
_SCRATCH = 1 << 14
_HANDLE_BYTES = 24

# Offsets of fields that no export reaches: in a handle, in a JSRuntime, and in a JSContext.
_CONTEXT, _RUNTIME = 8, 16
_MALLOC_LIMIT, _INTERRUPT_HANDLER, _REJECTION_TRACKER = 28, 160, 180
_RANDOM_STATE = 288

# The number of QuickJS's js_execute_sync_module, and how far up a backtrace it is when its promise is rejected.
_EXECUTE_SYNC_MODULE, _CALLER_DEPTH = 1219, 10
_NOWHERE = 0x7FFF_FFF0


class ThrownError(Exception):
    """JavaScript threw the value that `handle` holds."""

    def __init__(self, handle: int) -> None:
        self.handle = handle


class Embedder(Protocol):
    def on_call(self, name: bytes, arguments: tuple[int, ...]) -> int:
        """Answer a call of a function from `new_function`, with a new handle."""

    def resolve(self, importer: str, specifier: str) -> str | None: ...

    def load(self, name: str) -> str | None: ...


class Snapshot(NamedTuple):
    heap: bytes
    scratch: int
    undefined: int


class Factory:
    """Makes isolates. Only the newest one may be used."""

    def __init__(self, embedder: Embedder, cache: str | None) -> None:
        self._embedder = embedder
        self._module = compiled(ENGINE, cache)
        self._linker = wasi_linker()
        i32 = wasmtime.ValType.i32()
        imports: list[tuple[str, int, Callable[..., int]]] = [
            ("host_call", 5, self._on_call),
            ("host_interrupt", 0, lambda: 0),
            ("host_module_normalize", 5, self._on_resolve),
            ("host_module_load", 3, self._on_load),
        ]
        for name, count, function in imports:
            self._linker.define_func("env", name, wasmtime.FuncType([i32] * count, [i32]), function)

    def new(self, snapshot: Snapshot | None) -> "Isolate":
        self._guest = Guest(self._linker, self._module, MEMORY + 2 * _RESERVE, "qjs_alloc")
        return Isolate(self._guest, snapshot)

    def _on_call(self, name: int, name_size: int, _this: int, count: int, arguments: int) -> int:
        handles = struct.unpack_from(f"<{count}i", self._guest.memory, arguments)
        return self._embedder.on_call(self._guest.read(name, name_size), handles)

    def _on_resolve(self, importer: int, importer_size: int, specifier: int, specifier_size: int, out: int) -> int:
        found = self._embedder.resolve(self._text(importer, importer_size), self._text(specifier, specifier_size))
        return self._hand_over(found, out)

    def _on_load(self, name: int, name_size: int, out: int) -> int:
        return self._hand_over(self._embedder.load(self._text(name, name_size)), out)

    def _text(self, address: int, size: int) -> str:
        return self._guest.read(address, size).decode(errors="replace")

    def _hand_over(self, text: str | None, size_address: int) -> int:
        if text is None:
            return 0
        data = text.encode(errors="replace") or b" "
        self._guest.set_word(size_address, len(data))
        return self._guest.place(data)


class Isolate:
    def __init__(self, guest: Guest, snapshot: Snapshot | None) -> None:
        self._guest = guest
        self._call = guest.call
        self._unhandled: dict[int, tuple[int, int]] = {}
        if snapshot is None:
            self._out, self.undefined = guest.place(bytes(_SCRATCH)), guest.call("new_undefined")
        else:
            guest.grow_to(_STACK_TOP + len(snapshot.heap))
            guest.write(_STACK_TOP, snapshot.heap)
            self._out, self.undefined = snapshot.scratch, snapshot.undefined
        self._in = self._out + 8
        self._runtime = guest.word(self.undefined + _RUNTIME)
        guest.set_word(self._runtime + _MALLOC_LIMIT, MEMORY)
        guest.set_word(self._runtime + _INTERRUPT_HANDLER, 0)  # a run is stopped by killing its worker
        guest.write(guest.word(self.undefined + _CONTEXT) + _RANDOM_STATE, os.urandom(8))
        i32, i64 = wasmtime.ValType.i32(), wasmtime.ValType.i64()
        tracker = wasmtime.Func(guest.store, wasmtime.FuncType([i32, i64, i64, i32, i32], []), self._track_rejection)
        guest.set_word(self._runtime + _REJECTION_TRACKER, guest.exports["table"].grow(guest.store, 1, tracker))

    def close(self) -> None:
        self._guest.close()

    def snapshot(self) -> Snapshot:
        self._call("run_gc")
        return Snapshot(self._guest.read(_STACK_TOP, self._guest.size - _STACK_TOP), self._out, self.undefined)

    def evaluate(self, name: str, source: str) -> int:
        """Load a module and what it imports, and start it. Returns the promise of its end."""
        code, label = source.encode(errors="replace") or b" ", name.encode(errors="replace")
        address = self._guest.place(code + label)
        status = self._call("eval_module_async", address, len(code), address + len(code), len(label), self._out)
        self._call("qjs_free", address, len(code + label))
        return self._outcome(status)

    def call(self, function: int, *arguments: int) -> int:
        struct.pack_into(f"<{len(arguments)}i", self._guest.memory, self._in, *arguments)
        return self._outcome(self._call("call_function", function, self.undefined, self._in, len(arguments), self._out))

    def run_jobs(self) -> None:
        while self._call("execute_pending_jobs") >= _MOST_JOBS:
            pass

    def take_unhandled(self) -> tuple[int, int] | None:
        """The reason and the promise of the oldest rejection that still has no handler."""
        return self._unhandled.pop(next(iter(self._unhandled))) if self._unhandled else None

    def release(self, *handles: int) -> None:
        for handle in handles:
            self._call("free_value", handle)

    def keep(self, handle: int) -> int:
        return self._call("dup_handle", handle)

    def set_global_function(self, name: bytes) -> None:
        self._guest.write(self._in, name)
        function, scope = self._call("new_function", self._in, len(name)), self._call("global_object")
        self._call("set_prop", scope, self._in, len(name), function)
        self.release(function, scope)

    def utf8(self, handle: int) -> bytes:
        return self._result(self._call("get_string", handle))

    def bytes_of(self, handle: int) -> bytes:
        return self._result(self._call("get_typed_array_buffer", handle, self._out, self._out, self._out))

    def new_packet(self, packet: Packet) -> int:
        """The packet's array, with its runs of bytes added at the end."""
        text, blobs = packet
        array = self._new("new_from_json", text)
        for index, blob in enumerate(blobs, 3):
            self._call("set_index", array, index, item := self._new("new_uint8array", blob))
            self.release(item)
        return array

    @property
    def is_nearly_full(self) -> bool:
        return self._guest.size > MEMORY * 0.75

    def use_reserve(self) -> None:
        self._guest.set_word(self._runtime + _MALLOC_LIMIT, MEMORY + _RESERVE)

    def has_overflowed(self, trap: Exception) -> bool:
        pointer = self._guest.exports["__stack_pointer"].value(self._guest.store)
        is_native = isinstance(trap, wasmtime.Trap) and trap.trap_code == wasmtime.TrapCode.STACK_OVERFLOW
        return is_native or pointer < _STACK_TOP // 16

    def move_to_spare_stack(self) -> None:
        """After an overflow, leave the calls that led to it where they are, so that they can be listed."""
        spare = self._guest.place(bytes(_STACK_TOP)) + _STACK_TOP
        self._guest.exports["__stack_pointer"].set_value(self._guest.store, spare & ~15)

    def _new(self, export: str, data: bytes) -> int:
        if is_small := len(data) <= _SCRATCH - 8:
            self._guest.write(address := self._in, data)
        else:
            address = self._guest.place(data)
        if self._call(export, address, len(data), self._out):
            raise GuestMemoryError
        handle = self._guest.word(self._out)
        if not is_small:
            self._call("qjs_free", address, len(data))
        return handle

    def _result(self, status: int) -> bytes:
        if status:
            raise GuestMemoryError
        data = self._guest.read(self._call("qjs_last_ptr"), self._call("qjs_last_len"))
        self._call("qjs_result_free")
        return data

    def _outcome(self, status: int) -> int:
        if status:
            self._call("last_exception", self._out)
            raise ThrownError(self._guest.word(self._out))
        return self._guest.word(self._out)

    def _track_rejection(self, _context: int, promise: int, reason: int, is_handled: int, _opaque: int) -> None:
        if is_handled:
            self.release(*self._unhandled.pop(promise, ()))
        elif not self._is_a_modules_own():
            self._unhandled[promise] = (self._hold(reason), self._hold(promise))

    def _is_a_modules_own(self) -> bool:
        """A module's body is an async function. If it throws, QuickJS passes the error on to whoever imported it,
        but never marks the body's own promise as handled. Only the functions now running tell that promise apart.
        """
        pointer = self._guest.exports["__stack_pointer"]
        before = pointer.value(self._guest.store)
        try:
            self._call("qjs_free", _NOWHERE, 1)  # a trap comes with a backtrace, and this one precedes any change
        except wasmtime.Trap as trap:
            pointer.set_value(self._guest.store, before)
            return [frame.func_index for frame in trap.frames[_CALLER_DEPTH:][:1]] == [_EXECUTE_SYNC_MODULE]
        return False

    def _hold(self, value: int) -> int:
        """A handle on a raw JSValue, copied from a box made up for the purpose."""
        self._guest.write(box := self._out + _SCRATCH - _HANDLE_BYTES, self._guest.read(self.undefined, _HANDLE_BYTES))
        struct.pack_into("<q", self._guest.memory, box, value)
        return self.keep(box)
