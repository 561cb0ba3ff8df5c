"""quickjs-rs's WebAssembly files, compiled once for each user: that takes a second, and loading the result 5 ms."""

import functools
import hashlib
import importlib.util
import os
import sys
from contextlib import suppress

import wasmtime
from wasmtime import _bindings

from workstead._worker.javascript.patches import patched

ENGINE, TYPESCRIPT = "_guest.wasm", "_transform.wasm"

# More than the guest's own 1 MiB stack can use up, so that the latter decides how deep calls go.
_NATIVE_STACK = 4 << 20
_DIGEST_BYTES = 32
_FILL = """
import sys
package = sys.modules["workstead"] = type(sys)("workstead")
package.__path__, sys.path[:] = sys.argv[3:4], sys.argv[4:]
from workstead._worker.javascript.compiled import fill
fill(sys.argv[1], int(sys.argv[2]))
"""


@functools.cache
def wasm_engine() -> wasmtime.Engine:
    config = wasmtime.Config()
    config.max_wasm_stack = _NATIVE_STACK
    config.memory_may_move = False
    _bindings.wasmtime_config_async_stack_size_set(config.ptr(), 2 * _NATIVE_STACK)  # unused, but must be the larger
    return wasmtime.Engine(config)


def compiled(name: str, cache: str | None) -> wasmtime.Module:
    entry, wasm = _read(name)
    if (directory := _open_private(cache)) is None:
        return wasmtime.Module(wasm_engine(), wasm)
    try:
        return _load(directory, entry) or _compile_apart(name, directory, entry) or wasmtime.Module(wasm_engine(), wasm)
    finally:
        os.close(directory)


def fill(name: str, directory: int) -> None:
    entry, wasm = _read(name)
    _save(directory, entry, bytes(wasmtime.Module(wasm_engine(), wasm).serialize()))


def _read(name: str) -> tuple[str, bytes]:
    """One of the package's files, after its name in the cache. Its Python side is slow, and never imported."""
    package = importlib.util.find_spec("quickjs_rs")
    assert package and package.origin
    with open(os.path.join(os.path.dirname(package.origin), name), "rb") as file:
        wasm = patched(file.read()) if name == ENGINE else file.read()
    return hashlib.sha256(wasm + os.fsencode(wasmtime.__file__)).hexdigest()[:32], wasm


def _compile_apart(name: str, directory: int, entry: str) -> wasmtime.Module | None:
    """A timeout kills the worker. Another process finishes all the same, or no run with a short one would ever work."""
    import fcntl
    import subprocess

    with suppress(OSError):
        fcntl.flock(directory, fcntl.LOCK_EX)  # the compiler inherits it, so later workers wait and start no other
    if module := _load(directory, entry):
        return module
    places = [sys.modules["workstead"].__path__[0], *sys.path]
    with suppress(OSError):
        subprocess.run([sys.executable, "-I", "-S", "-c", _FILL, name, str(directory), *places], pass_fds=[directory])
    return _load(directory, entry)


def _open_private(path: str | None) -> int | None:
    """The cache holds machine code, so it is used only if nobody else can write there."""
    if path is None:
        return None
    try:
        os.makedirs(path, 0o700, exist_ok=True)
        directory = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    except OSError:
        return None
    status = os.fstat(directory)
    if status.st_uid == os.geteuid() and not status.st_mode & 0o077:
        return directory
    os.close(directory)
    return None


def _load(directory: int, entry: str) -> wasmtime.Module | None:
    # wasmtime refuses code from another version or processor, but does not look for damage.
    with suppress(OSError, wasmtime.WasmtimeError), open(os.open(entry, os.O_RDONLY, dir_fd=directory), "rb") as file:
        digest, code = file.read(_DIGEST_BYTES), file.read()
        if digest == hashlib.sha256(code).digest():
            return wasmtime.Module.deserialize(wasm_engine(), code)
    return None


def _save(directory: int, entry: str, code: bytes) -> None:
    draft = f"{entry}.{os.urandom(8).hex()}"
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=directory), "wb") as file:
            file.write(hashlib.sha256(code).digest() + code)
        os.rename(draft, entry, src_dir_fd=directory, dst_dir_fd=directory)
    except OSError:
        with suppress(OSError):
            os.unlink(draft, dir_fd=directory)
