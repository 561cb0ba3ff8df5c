"""Mount a Python object in bashkit, through version 1 of the C interface behind `FileSystem.from_capsule`.

The layouts follow `interop/fs.rs` in the pinned release. Callbacks arrive on the engine's own threads.
"""

import ctypes
import errno
import struct
from ctypes import POINTER, c_bool, c_size_t, c_uint32, c_void_p

from bashkit import FileSystem

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from workstead._worker.files import Metadata, RemoteFiles

_ERROR_KINDS = {
    errno.ENOENT: 1,
    errno.EEXIST: 2,
    errno.EACCES: 3,
    errno.EINVAL: 4,
    errno.EISDIR: 5,
    errno.ENOTDIR: 6,
    errno.ENOTEMPTY: 7,
}
_FILE_TYPES = {0o10: 0, 0o04: 1, 0o12: 2}  # by the top bits of the mode; anything else passes for a FIFO (3)
_METADATA = struct.Struct("=B7xQI4xqI4xqI4x")  # type, size, mode, modified (s, ns), created (s, ns)
_SLICE = struct.Struct("PN")
_CAPSULE_NAME = b"bashkit.FileSystem.v1"


class _Slice(ctypes.Structure):
    _fields_ = (("address", c_void_p), ("length", c_size_t))


class _Error(ctypes.Structure):
    _fields_ = (("kind", c_uint32), ("message", _Slice))


class _Handle(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32),
        ("reserved", c_uint32),
        ("instance", c_void_p),
        ("retain", c_void_p),
        ("release", c_void_p),
        ("table", c_void_p),
    )


class Mount:
    """Must outlive every shell that mounts `filesystem`: it owns the callbacks."""

    def __init__(self, files: "RemoteFiles") -> None:
        self._files = files
        self._lent: dict[int, object] = {}  # buffers that the engine has yet to copy and free
        self._callbacks: list[object] = []
        give, out = self._give, POINTER(_Slice)
        operations = [
            self._operation(lambda path, to: give(to[0], files.read(_bytes(path))), _Slice, out),
            self._operation(lambda path, data: files.change("write", _bytes(path), _bytes(data)), _Slice, _Slice),
            self._operation(lambda path, data: files.change("append", _bytes(path), _bytes(data)), _Slice, _Slice),
            self._operation(lambda path, parents: files.change("mkdir", _bytes(path), parents), _Slice, c_bool),
            self._operation(lambda path, whole: files.change("remove", _bytes(path), whole), _Slice, c_bool),
            self._operation(self._stat, _Slice, c_void_p),
            self._operation(self._list, _Slice, out),
            self._operation(lambda path, to: to.__setitem__(0, files.exists(_bytes(path))), _Slice, POINTER(c_bool)),
            self._operation(lambda old, new: files.change_two("rename", _bytes(old), _bytes(new)), _Slice, _Slice),
            self._operation(lambda old, new: files.change_two("copy", _bytes(old), _bytes(new)), _Slice, _Slice),
            self._operation(lambda to, path: files.change_two("symlink", _bytes(to), _bytes(path)), _Slice, _Slice),
            self._operation(lambda path, to: give(to[0], files.readlink(_bytes(path))), _Slice, out),
            self._operation(lambda path, mode: files.change("chmod", _bytes(path), mode), _Slice, c_uint32),
        ]
        free = self._callback(None, lambda _, given: self._lent.pop(given.address, None), c_void_p, _Slice)
        ignore = self._callback(None, lambda _: None, c_void_p)
        self._table = (c_void_p * 15)(*operations, free, free)
        self._handle = _Handle(1, 0, 1, ignore, ignore, ctypes.addressof(self._table))
        signature = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)
        capsule = signature(("PyCapsule_New", ctypes.pythonapi))(ctypes.addressof(self._handle), _CAPSULE_NAME, None)
        self.filesystem = FileSystem.from_capsule(capsule)

    def _stat(self, path: _Slice, address: int) -> None:
        ctypes.memmove(address, _packed(self._files.stat(_bytes(path))), _METADATA.size)

    def _list(self, path: _Slice, out: "Any") -> None:
        entries = self._files.list(_bytes(path))
        names = ctypes.c_char.from_buffer(bytearray(b"".join(name for name, _ in entries) or b" "))
        rows: list[bytes] = []
        address = ctypes.addressof(names)
        for name, metadata in entries:
            rows += (_SLICE.pack(address, len(name)), _packed(metadata))
            address += len(name)
        self._give(out[0], b"".join(rows), names)
        out[0].length = len(entries)

    def _give(self, out: _Slice, data: bytes, referred_to: object = None) -> None:
        if data:
            # A copy of its own, so that no two loans share an address.
            first_byte = ctypes.c_char.from_buffer(bytearray(data))
            out.address, out.length = ctypes.addressof(first_byte), len(data)
            self._lent[out.address] = (first_byte, referred_to)

    def _operation(self, action: "Callable[..., object]", *parameters: "Any") -> int | None:
        def guarded(_: int, *arguments: "Any") -> int:
            try:
                action(*arguments[:-1])
            except BaseException as error:  # an exception that left a callback would read as success
                code, message = self._files.explain(error)
                report = arguments[-1][0]
                report.kind = _ERROR_KINDS.get(code, 0)
                self._give(report.message, message.encode())
                return 1
            return 0

        return self._callback(c_uint32, guarded, c_void_p, *parameters, POINTER(_Error))

    def _callback(self, returns: "Any", function: "Callable[..., object]", *parameters: "Any") -> int | None:
        callback = ctypes.CFUNCTYPE(returns, *parameters)(function)
        self._callbacks.append(callback)
        return ctypes.cast(callback, c_void_p).value


def _bytes(given: _Slice) -> bytes:
    return ctypes.string_at(given.address, given.length) if given.length else b""


def _packed(metadata: "Metadata") -> bytes:
    mode, size, mtime_ns = metadata
    seconds, nanoseconds = divmod(max(mtime_ns, 0), 10**9)
    return _METADATA.pack(
        _FILE_TYPES.get(mode >> 12, 3), size, mode & 0o7777, seconds, nanoseconds, seconds, nanoseconds
    )
