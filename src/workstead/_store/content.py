"""A file's content as a seekable stream that holds one chunk in memory at a time."""

import errno
import io
import os
from typing import TYPE_CHECKING

from workstead._errors import file_error
from workstead._host.locks import FileLock
from workstead._store.chunks import CHUNK_SIZE, Chunks, digests_of
from workstead._store.node import Node

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer

_MAX_SIZE = 1 << 40


class Content(io.RawIOBase):
    """A private copy: writing to it changes no file until someone stores what `seal` returns."""

    def __init__(self, chunks: Chunks, node: Node | None) -> None:
        self._chunks = chunks
        self._tails: list[bytes] = []  # held, since its step may replace a file that ends the same way
        self._digests = digests_of(node.content) if node else []
        self._size = node.size if node else 0
        self._position = 0
        self._index = -1
        self._buffer = bytearray()
        self._dirty = False
        self._pin: FileLock | None = None
        if self._digests:
            self._pin = chunks.pin()  # a stream may outlast the history that holds its file
        if self._size % CHUNK_SIZE:
            self._hold(self._digests[-1])

    def close(self) -> None:
        if self._pin:
            self._pin.release()
        while self._tails:
            tail = self._tails.pop()
            self._chunks.release(tail, keep=[tail] == self._digests[-1:])  # what was sealed may yet be stored
        super().close()

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}[whence]
        if not 0 <= position <= _MAX_SIZE:
            raise file_error(errno.EINVAL)
        self._position = position
        return position

    def readinto(self, target: "WriteableBuffer") -> int:
        if self._position >= self._size:
            return 0
        view = memoryview(target).cast("B")
        start = self._load(self._position)
        count = min(len(view), len(self._buffer) - start)
        view[:count] = memoryview(self._buffer)[start : start + count]
        self._position += count
        return count

    def write(self, data: "ReadableBuffer") -> int:
        view = memoryview(data).cast("B")
        if view:
            self._grow(self._position)
        written = 0
        while written < len(view):
            written += self._overwrite(self._position + written, view[written:])
        self._position += written
        return written

    def truncate(self, size: int | None = None) -> int:
        size = self._position if size is None else size
        if not 0 <= size <= _MAX_SIZE:
            raise file_error(errno.EINVAL)
        if size < self._size:
            offset = self._load(size)  # first, since it may replace the buffer
            del self._buffer[offset:]
            del self._digests[self._index :]
            self._size, self._dirty = size, True
        self._grow(size)
        return size

    def seal(self) -> tuple[int, bytes]:
        """The size and the digests of the content as it stands."""
        self._store()
        return self._size, b"".join(self._digests)

    def _grow(self, size: int) -> None:
        while self._size < size:
            self._overwrite(self._size, memoryview(bytes(min(CHUNK_SIZE, size - self._size))))

    def _overwrite(self, position: int, data: memoryview) -> int:
        start = self._load(position)
        count = min(len(data), CHUNK_SIZE - start)
        self._buffer[start : start + count] = data[:count]
        self._size, self._dirty = max(self._size, position + count), True
        return count

    def _load(self, position: int) -> int:
        """Bring the chunk that holds `position` into the buffer, and return the offset within it."""
        index, offset = divmod(position, CHUNK_SIZE)
        if index != self._index:
            self._store()
            self._buffer = bytearray(self._chunks.get(self._digests[index]) if index < len(self._digests) else b"")
            self._index = index
        return offset

    def _store(self) -> None:
        if self._dirty and self._buffer:
            self._digests[self._index : self._index + 1] = [self._chunks.put(bytes(self._buffer))]
            if len(self._buffer) < CHUNK_SIZE:
                self._hold(self._digests[self._index])
        self._dirty = False

    def _hold(self, tail: bytes) -> None:
        self._chunks.hold(tail)
        self._tails.append(tail)
