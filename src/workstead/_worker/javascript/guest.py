"""One WebAssembly instance: its memory, and calls into it.

wasmtime's Python binding spends 50 µs on each call's types, and a run makes hundreds. So calls go straight to its
C library, through the private names of the binding that are all in this file and `compiled.py`.
"""

import ctypes
import struct
from typing import Any, cast

import wasmtime
from wasmtime import _ffi
from wasmtime._func import maybe_raise_last_exn

from workstead._worker.javascript.compiled import wasm_engine

_POINTER = ctypes.c_void_p
_call = ctypes.CFUNCTYPE(_POINTER, _POINTER, _POINTER, _POINTER, ctypes.c_size_t, _POINTER)(
    ("wasmtime_func_call_unchecked", _ffi.dll)
)
_SLOTS = 5  # the most parameters that any export takes
_LAYOUTS = [struct.Struct("<" + "q8x" * count) for count in range(_SLOTS + 1)]
_PAGE = 1 << 16


class GuestMemoryError(Exception):
    """The instance is full. Python's own MemoryError may leave a message half read, so it must end the worker."""


# After any of these, the instance is of no further use.
FAILURES = (wasmtime.Trap, wasmtime.WasmtimeError, GuestMemoryError)


def wasi_linker() -> wasmtime.Linker:
    linker = wasmtime.Linker(wasm_engine())
    linker.define_wasi()
    return linker


class Guest:
    def __init__(self, linker: wasmtime.Linker, module: wasmtime.Module, most_memory: int, allocator: str) -> None:
        self.store = wasmtime.Store(wasm_engine())
        self.store.set_wasi(wasmtime.WasiConfig())  # a clock and randomness, and no files or environment
        self.store.set_limits(memory_size=most_memory)
        self.exports: Any = linker.instantiate(self.store, module).exports(self.store)
        self._allocator = allocator
        self._memory = cast(wasmtime.Memory, self.exports["memory"])
        base = ctypes.addressof(self._memory.data_ptr(self.store).contents)
        self.memory = memoryview((ctypes.c_char * most_memory).from_address(base)).cast("B")
        self._context = ctypes.cast(self.store._context(), _POINTER)
        # Nested calls can share these: arguments are read on the way in, and the result is written on the way out.
        self._slots = (ctypes.c_int32 * (4 * _SLOTS))()
        self._trap = _POINTER()
        self._trap_address = ctypes.addressof(self._trap)

    def close(self) -> None:
        self.memory.release()
        self.store.close()

    @property
    def size(self) -> int:
        return self._memory.data_len(self.store)

    def grow_to(self, size: int) -> None:
        self._memory.grow(self.store, (size - self.size) // _PAGE)

    def call(self, name: str, *arguments: int) -> int:
        """Call an export that takes and returns integers. Raises `wasmtime.Trap`, or what a callback raised."""
        _LAYOUTS[len(arguments)].pack_into(self._slots, 0, *arguments)
        function = ctypes.addressof(self.exports[name]._func)
        error = _call(self._context, function, self._slots, _SLOTS, self._trap_address)
        if error or self._trap:
            self._raise(error)
        return self._slots[0]

    def read(self, address: int, size: int) -> bytes:
        return bytes(self.memory[address : address + size])

    def word(self, address: int) -> int:
        return int.from_bytes(self.memory[address : address + 4], "little")

    def set_word(self, address: int, value: int) -> None:
        self.write(address, value.to_bytes(4, "little"))

    def write(self, address: int, data: bytes) -> None:
        self.memory[address : address + len(data)] = data

    def place(self, data: bytes) -> int:
        """Copy bytes to newly allocated memory."""
        address = self.call(self._allocator, len(data))
        if data and not address:
            raise GuestMemoryError
        self.write(address, data)
        return address

    def _raise(self, error: int) -> None:
        failure: Exception
        if error:
            failure = wasmtime.WasmtimeError._from_ptr(ctypes.cast(error, ctypes.POINTER(_ffi.wasmtime_error_t)))
        else:
            trap, self._trap.value = self._trap.value, None
            failure = wasmtime.Trap._from_ptr(ctypes.cast(trap or 0, ctypes.POINTER(_ffi.wasm_trap_t)))
        maybe_raise_last_exn()
        raise failure
