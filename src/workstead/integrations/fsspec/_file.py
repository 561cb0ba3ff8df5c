"""An open file, which keeps its workspace open."""

import io
from contextlib import ExitStack, suppress
from typing import IO, TYPE_CHECKING, Any

from fsspec.compression import compr

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer


class _Discarded(Exception):
    """Leaving a stream's `with` block by an exception is how its draft is dropped."""


class File(io.BufferedIOBase):
    def __init__(self, path: str, mode: str, stream: IO[Any], held: ExitStack, autocommit: bool) -> None:
        """`held` closes the stream, then lets go of the workspace."""
        self.path = path
        self.mode = mode
        self._stream: Any = stream
        self._held = held
        self._writes = mode != "rb"
        self._waits_for_commit = self._writes and not autocommit
        self._has_failed = False  # then closing drops it; what wraps it can still write its last bytes

    @property
    def size(self) -> int:
        position = self.tell()
        size = self.seek(0, io.SEEK_END)
        self.seek(position)
        return size

    def readable(self) -> bool:
        return "r" in self.mode or "+" in self.mode

    def writable(self) -> bool:
        return self._writes

    def seekable(self) -> bool:
        return True

    def read(self, size: int | None = -1) -> bytes:
        return bytes(self._open().read(-1 if size is None or size < 0 else size))

    def read1(self, size: int = -1) -> bytes:
        return bytes(self._open().read1(size))

    def readinto(self, buffer: "WriteableBuffer") -> int:
        return int(self._open().readinto(buffer))

    def readline(self, size: int | None = -1) -> bytes:
        return bytes(self._open().readline(size))

    def write(self, data: "ReadableBuffer") -> int:
        return int(self._open().write(data))

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return int(self._open().seek(offset, whence))

    def tell(self) -> int:
        return int(self._open().tell())

    def truncate(self, size: int | None = None) -> int:
        return int(self._open().truncate(size))

    def close(self) -> None:
        if self.closed:
            return
        super().close()
        if self._has_failed:
            self.discard()
        elif not self._waits_for_commit:
            self.commit()

    def __exit__(self, kind: type[BaseException] | None, *error: object) -> None:
        if kind is not None:
            self.discard()
        self.close()

    def commit(self) -> None:
        self._held.close()

    def discard(self) -> None:
        with suppress(_Discarded), self._held:
            raise _Discarded

    def _open(self) -> Any:
        if self.closed:
            raise ValueError("I/O operation on closed file.")
        return self._stream


class Text(io.TextIOWrapper):
    """Over a `File`, or over its compressor. The usual wrapper would save half a text when its block raises."""

    def __init__(self, stream: Any, file: File, **options: Any) -> None:
        super().__init__(stream, **options)
        self._file = file

    def __exit__(self, kind: type[BaseException] | None, *error: object) -> None:
        self._file._has_failed |= kind is not None
        with self._file:
            self.close()


def compressed(file: File, compression: str) -> Any:
    """A compressor leaves its file to the garbage collector, which would save it late, and report no error."""
    stream = compr[compression](file, mode=file.mode[0])
    close_compressor = stream.close

    def close() -> None:
        with file:
            close_compressor()

    with suppress(AttributeError):
        stream.close = close
    return stream
