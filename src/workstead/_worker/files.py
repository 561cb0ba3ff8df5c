"""The workspace's files as the shell engine sees them: calls to the host, batched and cached for one run."""

import errno
import os
import stat

from workstead._worker.guard import OUTPUT, Guard
from workstead._worker.host import Host
from workstead._worker.system import SystemFiles

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

Metadata = tuple[int, int, int]  # mode with its type bits, size, mtime in nanoseconds

_TREES = (b"/workspace/", b"/home/agent/", b"/tmp/", b"/secrets/")
_SMALL_FILE = 256 * 1024
_READ_AHEAD_BYTES = 2 << 20

# The engine takes only UTF-8 names. Each other byte is shown as a character from the end of the private use planes.
_DISGUISE = {0xDC00 + byte: 0x10FE00 + byte for byte in range(0x80, 0x100)}
_UNDISGUISE = {disguise: surrogate for surrogate, disguise in _DISGUISE.items()}


class RemoteFiles:
    """The host's view is a snapshot plus this run's own writes, so what is cached holds until the run writes."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self.system = SystemFiles()
        self.begin(None)

    def begin(self, guard: Guard | None) -> None:
        """A run with a guard is speculative."""
        self._guard = guard
        self.unforeseen: str | None = None  # the first thing that a speculative run should not have met
        self.notices: list[str] = []
        self.used: list[bytes] = []  # of the files that were read ahead, for the audit
        self.forget()

    def stat(self, path: bytes) -> Metadata:
        guard = self._guard
        if guard and path in guard.held:
            return stat.S_IFREG | 0o644, len(guard.held[path]), 0
        if path == b"/home" or self._is_system(path):  # the engine passes through it on the way to /home/agent
            return self.system.stat(path)
        folder, _, name = path.rpartition(b"/")
        metadata: Metadata = self._listings.get(folder, {}).get(name) or self._ask("stat", _real(path))
        if guard:
            self._meet(guard.check_node(path, metadata[0]))
        return metadata

    def exists(self, path: bytes) -> bool:
        try:
            self.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return False
        return True

    def list(self, path: bytes) -> list[tuple[bytes, Metadata]]:
        if self._is_system(path):
            return self.system.list(path)
        entries = [(self._shown(name), metadata) for name, metadata in self._ask("list", _real(path))]
        if self._guard:
            self.stat(path)
        if not path.startswith(b"/tmp"):  # other processes write there at any time
            self._listings[path] = dict(entries)
        return entries

    def read(self, path: bytes) -> bytes:
        guard = self._guard
        if guard is None:
            return self._read(path)
        self.stat(path)
        data = guard.held[path] if path in guard.held else self._read(path)
        self._meet(guard.check_content(data))
        return data

    def _read(self, path: bytes) -> bytes:
        if self._is_system(path):
            return self.system.read(path)
        if path not in self._read_ahead:
            self._read_siblings(path)
        if (data := self._read_ahead.pop(path, None)) is None:
            data = self._ask("read", _real(path))
        else:
            self.used.append(_real(path))
        return data

    def readlink(self, path: bytes) -> bytes:
        self._meet("it meets a symbolic link")
        if self._is_system(path):
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        return self._shown(self._ask("readlink", _real(path)))

    def change(self, operation: str, path: bytes, argument: object) -> None:
        if self._guard and path == OUTPUT and isinstance(argument, bytes):
            self._meet(self._guard.hold(argument, append=operation == "append"))
            return
        if path == b"/dev/null" and operation in ("write", "append"):
            return
        if self._is_system(path):
            if operation == "mkdir" and argument and self.system.is_directory(path):
                return
            raise OSError(errno.EROFS, os.strerror(errno.EROFS))
        self.forget()
        self._ask(operation, _real(path), argument)

    def change_two(self, operation: str, first: bytes, path: bytes) -> None:
        if operation == "copy" and self._is_system(first):
            self.change("write", path, self.system.read(first))
        elif self._is_system(path):
            self.change("write" if operation == "copy" else operation, path, None)
        else:
            self.forget()
            self._ask(operation, _real(first), _real(path))

    def real_words(self, words: "Sequence[str]") -> "Sequence[str]":
        return [word.translate(_UNDISGUISE) for word in words]

    def shown_words(self, words: "Sequence[str]") -> "Sequence[str]":
        return [word.translate(_DISGUISE) for word in words]

    def explain(self, error: BaseException) -> tuple[int, str]:
        """The errno and the message for whatever an operation raised."""
        if isinstance(error, OSError) and error.errno:
            return error.errno, error.strerror or ""
        code = errno.ENOMEM if isinstance(error, MemoryError) else errno.EIO
        self._meet(os.strerror(code))
        return code, os.strerror(code)

    def _ask(self, *request: object) -> "Any":
        if self.unforeseen:
            raise OSError(errno.ECANCELED, os.strerror(errno.ECANCELED))
        return self._host.call(*request)

    def _read_siblings(self, path: bytes) -> None:
        """One who has listed a directory and reads a file in it will probably read those like it too."""
        folder, _, name = path.rpartition(b"/")
        listing = self._listings.get(folder)
        if not listing or name not in listing:
            return
        if folder not in self._unread:
            small = (other for other, (mode, size, _) in listing.items() if mode >> 12 == 0o10 and size <= _SMALL_FILE)
            self._unread[folder] = dict.fromkeys(small)
        unread = self._unread[folder]
        if unread.pop(name, False) is False:
            return
        names, room = [name], _READ_AHEAD_BYTES
        for other in unread:
            room -= listing[other][1] + 1024
            if room < 0:
                break
            names.append(other)
        contents = self._ask("read_many", _real(folder), [_real(other) for other in names])
        if len(self._read_ahead) > 4096:
            self._read_ahead.clear()
        for other, data in zip(names, contents, strict=True):
            unread.pop(other, None)
            self._read_ahead[folder + b"/" + other] = data

    def forget(self) -> None:
        self._listings: dict[bytes, dict[bytes, Metadata]] = {}
        self._unread: dict[bytes, dict[bytes, None]] = {}
        self._read_ahead: dict[bytes, bytes | None] = {}

    def _is_system(self, path: bytes) -> bool:
        if (path + b"/").startswith(_TREES):
            return False
        self._meet(f"it uses {path.decode()}, outside the durable trees")
        return True

    def _shown(self, name: bytes) -> bytes:
        if name.isascii() and name.decode().isprintable():
            return name
        text = name.decode(errors="surrogateescape")
        if not text.isprintable():
            self._meet("a file name holds control characters or bytes that are not UTF-8")
        shown = text.translate(_DISGUISE).encode()
        if shown != name and not self.notices:
            self.notices.append("The shell isolate shows bytes of file names that are not UTF-8 as other characters.")
        return shown

    def _meet(self, unforeseen: str | None) -> None:
        if self._guard and self.unforeseen is None:
            self.unforeseen = unforeseen


def _real(path: bytes) -> bytes:
    return path if b"\xf4" not in path else path.decode().translate(_UNDISGUISE).encode(errors="surrogateescape")
