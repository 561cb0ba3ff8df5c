"""A durable file while processes have it open."""

import time

from workstead._errors import file_error
from workstead._store import CHUNK_SIZE, Chunks, Node
from workstead._store.chunks import DIGEST_SIZE

_ZEROS = bytes(CHUNK_SIZE)


class OpenFile:
    """Shared by all its handles. Chunks that were written stay in memory until `seal`, so small writes are cheap."""

    def __init__(self, node: Node, chunks: Chunks) -> None:
        self.handles = 0
        self.is_nameless = False
        self.is_written = False  # since the last step
        self.failure: int | None = None  # the errno that its handles get, once its content is gone
        self.show(node, chunks)

    def show(self, node: Node, chunks: Chunks) -> None:
        """Drop what is unsealed, and be `node`."""
        self.ino, self.mode, self.size, self.mtime_ns = node.ino, node.mode, node.size, node.mtime_ns
        self.chunks = chunks
        self.content = node.content
        self.sealed_size = node.size
        self._sound = node.size  # how much of `content` still holds; past that and outside `edited`, it is zeros
        self.edited: dict[int, bytearray] = {}
        self._last_read = (-1, b"")

    def node(self, links: int) -> Node:
        return Node(self.ino, self.mode, self.size, self.mtime_ns, links, self.content)

    def require_sound(self) -> None:
        if self.failure:
            raise file_error(self.failure)

    def read(self, offset: int, count: int) -> bytes:
        pieces, end = [], min(self.size, offset + count)
        while offset < end:
            index, start = divmod(offset, CHUNK_SIZE)
            length = min(end - offset, CHUNK_SIZE - start)
            chunk = self.edited[index] if index in self.edited else self._sealed(index)
            pieces.append(chunk[start : start + length].ljust(length, b"\0"))
            offset += length
        return b"".join(pieces)

    def write(self, offset: int, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            index, start = divmod(offset, CHUNK_SIZE)
            length = min(len(rest), CHUNK_SIZE - start)
            if (chunk := self.edited.get(index)) is None:
                chunk = self.edited[index] = bytearray(b"" if length == CHUNK_SIZE else self._sealed(index))
            if start > len(chunk):
                chunk += bytes(start - len(chunk))
            chunk[start : start + length] = rest[:length]
            offset, rest = offset + length, rest[length:]
        self.size, self.mtime_ns = max(self.size, offset), time.time_ns()

    def truncate(self, size: int) -> None:
        last, kept = divmod(size, CHUNK_SIZE)
        self.edited = {index: chunk for index, chunk in self.edited.items() if index <= last}
        if last in self.edited:
            del self.edited[last][kept:]
        self.size, self._sound, self.mtime_ns = size, min(self._sound, size), time.time_ns()

    def seal(self) -> None:
        """Bring `content` up to date."""
        whole, tail = divmod(self.size, CHUNK_SIZE)
        sound = self._sound // CHUNK_SIZE
        digests = bytearray(self.content[: sound * DIGEST_SIZE])
        stale = {*self.edited, sound, whole}
        if any(index not in stale for index in range(sound, whole)):
            digests += self.chunks.put(_ZEROS) * (whole - sound)
        digests = digests.ljust((whole + bool(tail)) * DIGEST_SIZE, b"\0")
        for index in sorted(stale):
            if data := self.read(index * CHUNK_SIZE, CHUNK_SIZE):
                digests[index * DIGEST_SIZE : (index + 1) * DIGEST_SIZE] = self.chunks.put(data)
        self.show(self.node(1)._replace(content=bytes(digests)), self.chunks)

    def _sealed(self, index: int) -> bytes:
        if (length := self._sound - index * CHUNK_SIZE) <= 0:
            return b""
        if self._last_read[0] != index:
            self._last_read = (index, self.chunks.get(self.content[index * DIGEST_SIZE : (index + 1) * DIGEST_SIZE]))
        return self._last_read[1][:length]
