"""A script's open files. They are CPython's own, so modes, encodings, newlines and positions are too."""

import errno
import io
import json
import operator
import os
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import IO, Any

from workstead._worker.host import Host
from workstead._worker.python.limits import UnsupportedError

_BUFFER_BYTES = 1 << 18
_MOST_LIVE = 64  # Monty does not say when a file is dropped unclosed, so the rest give up their buffers
_MOST_CACHED = 2
_PREVIEWED_BYTES = 1 << 20
_BATCH_LINES = 4096
_METHODS = {"read", "read1", "readline", "readlines", "write", "seek", "tell", "truncate", "flush"}

# A file's lines in batches, and the message of the error that comes after them, if one does. A batch of text is JSON,
# since millions of separate lines would not fit in memory.
Preview = tuple[list[Any], str | None] | None


@dataclass(eq=False)
class _Handle:
    path: str | None  # None once the file has been removed or replaced
    mode: str
    text: tuple[str, str | None, str | None] | None  # encoding, errors, newline
    position: int = 0
    is_written: bool = False


class Files:
    def __init__(self, host: Host) -> None:
        self.host: Host | None = host  # None once the run has ended, when nothing may reach the host any more
        self._run = os.urandom(6).hex()  # a file that an earlier run left in a variable is not one of these
        self.changes = 0  # calls so far that may have changed a file
        self._opened = 0
        self._handles: dict[str, _Handle] = {}
        self._live: OrderedDict[_Handle, IO[Any]] = OrderedDict()
        self._unflushed: set[_Handle] = set()
        self._cached: OrderedDict[str, bytes] = OrderedDict()
        stdin = io.BufferedReader(_Input(lambda: host.call("input")))
        self._inputs: dict[str, IO[Any]] = {"stdin": io.TextIOWrapper(stdin, "utf-8", newline="\n"), "buffer": stdin}

    def call(self, *request: object) -> Any:
        if self.host is None:
            raise OSError(errno.ECANCELED, "The run has ended")
        return self.host.call(*request)

    def open(self, path: str, mode: str, encoding: str | None, errors: str | None, newline: str | None) -> Any:
        """The file's id, and a preview."""
        _check(mode, encoding, errors, newline)
        if self._unflushed:
            self.flush(self.call("resolve", path))
        path = self.call("open", path, mode)
        handle = _Handle(path, mode, None if "b" in mode else (encoding or "utf-8", errors, newline))
        if "r" in mode:
            self.content(path)  # so that a refusal to read comes from `open`
        else:
            self.changes += 1
            self._cached.pop(path, None)
            handle.position = self.size(path) if "a" in mode else 0
        self._opened += 1
        self._handles[id := f"{self._run}{self._opened}"] = handle
        return id, self._preview(handle) if "r" in mode else None

    def use(self, id: str, taken: int, method: str, args: tuple[Any, ...]) -> tuple[Any, Preview]:
        """Call a method, after passing the lines that the script took from the last preview."""
        handle = self._handles.get(id)
        if method not in _METHODS or (handle is None and id not in self._inputs):
            raise ValueError("I/O operation on closed file.")
        if handle is None:
            return getattr(self._inputs[id], method)(*args), None
        file = self._file(handle)
        for _ in range(taken):
            file.readline()
        answer = getattr(file, method)(*args)
        if method == "write":
            self._unflushed.add(handle)
            if not handle.is_written:  # `open(path, "w").write(text)` lands even if the run is then killed
                handle.is_written = True
                file.flush()
        return answer, self._preview(handle) if method == "seek" and answer == 0 and file.readable() else None

    def close(self, id: str) -> None:
        if (handle := self._handles.pop(id, None)) and (file := self._live.pop(handle, None)):
            self._unflushed.discard(handle)
            file.close()

    def flush(self, path: str | None = None) -> bool:
        """CPython would by now have closed a file that was dropped, so what was written to any must be seen."""
        due = [handle for handle in self._unflushed if path in (None, handle.path)]
        for handle in due:
            self._unflushed.discard(handle)
            self._live[handle].flush()
        return bool(due)

    def moved(self, old: str, new: str | None) -> None:
        """A path has been renamed or, with None, removed."""
        self.changes += 1
        self._cached.clear()
        for handle in self._handles.values():
            if handle.path is not None and (handle.path + "/").startswith(old + "/"):
                handle.path = new and new + handle.path[len(old) :]
            elif handle.path == new:
                handle.path = None

    def content(self, path: str) -> bytes:
        if path not in self._cached:
            self._cached[path] = self.call("read", path)
            if len(self._cached) > _MOST_CACHED:
                self._cached.popitem(last=False)
        self._cached.move_to_end(path)
        return self._cached[path]

    def size(self, path: str) -> int:
        return int(self.call("stat", path, True)[4])

    def change(self, call: str, path: str, *details: object) -> Any:
        self.changes += 1
        self._cached.pop(path, None)
        return self.call(call, path, *details)

    def _file(self, handle: _Handle) -> IO[Any]:
        if handle in self._live:
            self._live.move_to_end(handle)
            return self._live[handle]
        if len(self._live) >= _MOST_LIVE:
            oldest, evicted = self._live.popitem(last=False)
            self._unflushed.discard(oldest)
            with evicted:
                oldest.position = evicted.tell()
        raw = _Raw(self, handle)
        kind: Any = (
            io.BufferedWriter if not raw.readable() else io.BufferedRandom if raw.writable() else io.BufferedReader
        )
        file: IO[Any] = kind(raw, _BUFFER_BYTES)
        file = self._live[handle] = io.TextIOWrapper(file, *handle.text) if handle.text else file
        if handle.position:
            file.seek(handle.position)
        return file

    def _preview(self, handle: _Handle) -> Preview:
        """Monty cannot call out while `list` or `csv.reader` iterates, so the lines go with a file at its start."""
        if handle.path is None:
            return None
        data = io.BytesIO(content := self.content(handle.path))
        if handle.text is None:
            return ([data.readlines()], None) if len(content) <= _PREVIEWED_BYTES else None
        text, batches, failure = io.TextIOWrapper(data, *handle.text), [], None
        while True:
            lines: list[str] = []
            try:
                lines.extend(islice(text, _BATCH_LINES))
            except UnicodeError as error:
                failure = str(error)
            batches.append(json.dumps(lines, ensure_ascii=False, separators=(",", ":")))
            if len(lines) < _BATCH_LINES:
                return batches, failure


class _Raw(io.RawIOBase):
    def __init__(self, files: Files, handle: _Handle) -> None:
        self._files = files
        self._handle = handle
        self._position = 0

    def readable(self) -> bool:
        return "r" in self._handle.mode or "+" in self._handle.mode

    def writable(self) -> bool:
        return "r" not in self._handle.mode or "+" in self._handle.mode

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        start = self._files.size(self._path) if whence == os.SEEK_END else self._position * (whence == os.SEEK_CUR)
        if start + offset < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self._position = start + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        piece = self._read(len(buffer))
        buffer[: len(piece)] = piece
        return len(piece)

    def readall(self) -> bytes:
        return self._read(None)

    def write(self, data: Any) -> int:
        if self._files.host is not None:
            position = None if "a" in self._handle.mode else self._position
            self._position = self._files.change("write", self._path, position, bytes(data))
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        size = self._position if size is None else operator.index(size)
        if size < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self._files.change("truncate", self._path, size)
        return size

    @property
    def _path(self) -> str:
        if self._handle.path is None:
            raise UnsupportedError("it uses a file that was removed or replaced while it was open")
        return self._handle.path

    def _read(self, size: int | None) -> bytes:
        end = None if size is None else self._position + size
        piece = self._files.content(self._path)[self._position : end]
        self._position += len(piece)
        return piece


class _Input(io.RawIOBase):
    def __init__(self, fetch: Callable[[], bytes]) -> None:
        self._fetch = fetch
        self._left = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._left = self._left or memoryview(self._fetch())
        piece, self._left = self._left[: len(buffer)], self._left[len(buffer) :]
        buffer[: len(piece)] = piece
        return len(piece)


def _check(mode: str, encoding: str | None, errors: str | None, newline: str | None) -> None:
    """Raise what `open` would about its arguments, before the file is touched."""
    with suppress(FileNotFoundError):
        open("", mode, -1, encoding, errors, newline)  # noqa: SIM115  # no file has an empty name
    if "b" not in mode:
        io.TextIOWrapper(io.BytesIO(), encoding or "utf-8", errors, newline)
