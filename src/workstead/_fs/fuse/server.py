"""Pass the kernel's requests to libfuse.

mfusepy's `FUSE` class cannot be used inside someone else's program: it goes through `fuse_main`, which changes the
working directory and takes over signals, and nothing stops it while the mount is in use. So the loop is ours.
"""

import ctypes
import errno
import os
import select
import struct
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from workstead._errors import UnavailableError
from workstead._fs.fuse.attachment import Attachment
from workstead._fs.fuse.library import binding, missing_fuse

MOST_WRITTEN = 1 << 20  # in one request

_HEADER = struct.Struct("=II24xI")  # the length, the opcode and the caller's pid, in `fuse_in_header`
_LOOKUP, _GETATTR, _SETATTR, _UNLINK = 1, 3, 4, 10
_IDENTITY = struct.Struct("=IQ")  # the opcode and the request's number, which follow the length
_OUR_NUMBER = 1 << 62  # the kernel knows no such request, and drops the answer


class _Arguments(ctypes.Structure):
    _fields_ = (("argc", ctypes.c_int), ("argv", ctypes.POINTER(ctypes.c_char_p)), ("allocated", ctypes.c_int))


class Request(threading.local):
    """The one that this thread is answering."""

    data: bytearray
    is_ours = False  # made up by `forget_name`

    @property
    def pid(self) -> int:
        return int(_HEADER.unpack_from(self.data)[2])

    @property
    def is_unlink(self) -> bool:
        return bool(_HEADER.unpack_from(self.data)[1] == _UNLINK)

    @property
    def is_lookup(self) -> bool:
        return bool(_HEADER.unpack_from(self.data)[1] == _LOOKUP)

    @property
    def is_about_inode(self) -> bool:
        """As opposed to a lookup, for which libfuse makes the same call to `getattr`."""
        return _HEADER.unpack_from(self.data)[1] in (_GETATTR, _SETATTR)

    def names(self, name: bytes) -> bool:
        return self.data.find(name, 0, _HEADER.unpack_from(self.data)[0]) >= 0


class Server:
    """One thread answers at a time, which is quickest. One that may have to wait calls `step_aside` first."""

    def __init__(self, on_unmount: Callable[[], None] = lambda: None) -> None:
        if problem := missing_fuse():
            raise UnavailableError(problem)
        self.request = Request()
        self.is_mounted = False
        self._on_unmount = on_unmount
        self._library = ctypes.CDLL(binding()._libfuse._name)
        self._library.fuse_new_31.restype = self._library.fuse_get_session.restype = ctypes.c_void_p
        self._threads: list[threading.Thread] = []
        self._lock = threading.Lock()
        self._stopping = False

    def start(self, point: Path, operations: Any, *, is_temporary: bool = False, read_only: bool = False) -> None:
        """`operations` is a `fuse_operations`. A temporary `point` is removed along with the mount."""
        library, self._operations = self._library, operations
        self._attachment = Attachment(point, is_temporary=is_temporary, read_only=read_only)
        device = self._attachment.device
        arguments = _Arguments(1, (ctypes.c_char_p * 2)(b"workstead", None), 0)
        size = ctypes.c_size_t(ctypes.sizeof(operations))
        self._fuse = ctypes.c_void_p(library.fuse_new_31(ctypes.byref(arguments), ctypes.byref(operations), size, None))
        library.fuse_opt_free_args(ctypes.byref(arguments))
        if not self._fuse or library.fuse_mount(self._fuse, b"/dev/fd/%d" % device):
            self._attachment.detach()
            os.close(device)
            raise UnavailableError("libfuse did not take the mount. Install fuse3 3.3 or newer.")
        self._session = ctypes.c_void_p(library.fuse_get_session(self._fuse))
        os.set_blocking(device, False)  # a request can be withdrawn between the poll and the read
        self._stop = os.eventfd(0)
        self.is_mounted = True
        try:
            self._add_thread()
        except BaseException:
            self.stop()
            raise

    def step_aside(self) -> None:
        """Leave the next requests to a new thread. This one ends once it has answered."""
        if threading.current_thread() is self._threads[-1]:
            self._add_thread()

    def forget_name(self) -> None:
        """While answering a lookup, part the name from the inode that it had, which stays with those who have it open.

        libfuse keeps one inode for a path, and lets go of it only for an unlink. So it is shown one.
        """
        request, lookup = self.request, self.request.data
        unlink = lookup[: _HEADER.unpack_from(lookup)[0]]
        _IDENTITY.pack_into(unlink, 4, _UNLINK, _OUR_NUMBER)
        buffer = binding().fuse_buf(size=len(unlink), mem=ctypes.addressof(ctypes.c_char.from_buffer(unlink)))
        request.data, request.is_ours = unlink, True
        try:
            self._library.fuse_session_process_buf(self._session, ctypes.byref(buffer))
        finally:
            request.data, request.is_ours = lookup, False

    def stop(self) -> None:
        """Whoever still has a file open there gets an error from then on."""
        if self._attachment.is_inherited:
            return
        self._attachment.detach(is_mounted=self.is_mounted)
        with self._lock:
            self._stopping, self.is_mounted = True, False
        os.eventfd_write(self._stop, 1)
        for thread in self._threads:
            thread.join()
        self._library.fuse_destroy(self._fuse)  # which closes the device
        os.close(self._stop)
        self._operations = None

    def _add_thread(self) -> None:
        with self._lock:
            if not self._stopping:
                thread = threading.Thread(target=self._serve, name="workstead-fuse", daemon=True)
                thread.start()
                self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]

    def _serve(self) -> None:
        with self._lock:  # until it has been listed
            device, this = self._attachment.device, threading.current_thread()
        data = self.request.data = bytearray(MOST_WRITTEN + 8192)
        buffer = binding().fuse_buf(mem=ctypes.addressof(ctypes.c_char.from_buffer(data)))
        poller, pointer, process = select.poll(), ctypes.byref(buffer), self._library.fuse_session_process_buf
        poller.register(device, select.POLLIN)
        poller.register(self._stop, select.POLLIN)
        while self._threads[-1] is this and poller.poll() and not self._stopping:
            try:
                buffer.size = os.readv(device, [data])
            except OSError as error:
                if error.errno in (errno.EAGAIN, errno.ENOENT):
                    continue
                self.is_mounted = False
                return self._on_unmount()
            process(self._session, pointer)
        return None
