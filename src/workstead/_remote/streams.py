"""`fs.open` on a server: a download that can seek and resume, and a draft that is uploaded when it is closed."""

import errno
import io
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import httpx

from workstead._errors import file_error
from workstead._remote.connection import Patience
from workstead._remote.link import SILENCE_SECONDS, Link, segment
from workstead._wire.failures import refusal

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer

_PIECE = 1 << 20


class Download(io.RawIOBase):
    """One version of a file. If that is gone when another request is needed, reading is a `ConflictError`."""

    _response: httpx.Response | None = None

    def __init__(self, link: Link, path: bytes, query: Mapping[str, Any]) -> None:
        self._link = link
        self._url = f"/files/{segment(path)}"
        self._query = query
        self._position = 0
        self._held, self._held_from = b"", 0  # what came last; the response goes on from its end
        response = self._request({})
        self._tag = response.headers.get("etag")
        if self._tag is None:
            self.close()
            raise link.connection.foreign(response)
        self.size = int(response.headers["workstead-size"])
        if self.size <= _PIECE:  # so that it holds no connection, and no later change can upset a seek
            self._held, self._held_from, self._position = self.readall(), 0, 0
            self._hang_up()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (position := offset + (0, self._position, self.size)[whence]) < 0:
            raise file_error(errno.EINVAL)
        self._position = position
        return position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        piece = self._next(len(target := memoryview(buffer).cast("B")))
        target[: len(piece)] = piece
        return len(piece)

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self._next(_PIECE), b""))

    def close(self) -> None:
        self._hang_up()
        super().close()

    def _next(self, most: int) -> bytes:
        if self._position >= self.size:
            return b""
        if not 0 <= self._position - self._held_from <= len(self._held) + _PIECE:  # a short way on is read through
            self._hang_up()
        patience = Patience()
        while not 0 <= (start := self._position - self._held_from) < len(self._held):
            self._link.require_open()
            if self._response is None:
                self._resume()
            try:
                self._held, self._held_from = next(self._pieces), self._held_from + len(self._held)
            except (httpx.TransportError, StopIteration) as error:
                self._hang_up()
                if not patience.wait():
                    raise self._link.connection.lost(str(error) or "the file stopped early") from None
        piece = self._held[start : start + most]
        self._position += len(piece)
        if self._held_from + len(self._held) >= self.size and self._response is not None:
            with suppress(httpx.TransportError):
                next(self._pieces, None)  # to its very end, so that the connection can be used again
            self._hang_up()
        return piece

    def _resume(self) -> None:
        response = self._request({"range": f"bytes={self._position}-", "if-match": self._tag or ""})
        if response.headers.get("etag") != self._tag:  # a proxy dropped If-Match
            self._hang_up()
            raise refusal("changed", "The file has changed since it was opened. Open it again.")
        self._held, self._held_from = b"", self._position if response.status_code == 206 else 0

    def _request(self, headers: Mapping[str, str]) -> httpx.Response:
        self._response = self._link.send(
            "GET", self._url, query=self._query, headers=headers, stream=True, silence=10 * SILENCE_SECONDS
        )
        self._pieces = self._response.iter_bytes()
        return self._response

    def _hang_up(self) -> None:
        if self._response is not None:
            self._response.close()
            self._response = None


def upload(
    link: Link, path: bytes, mode: str, size: int, pieces: Callable[[], Iterator[bytes]], version: str | None = None
) -> None:
    link.require_room(size)
    query = {"mode": mode, "version": version}
    link.tell("PUT", f"/files/{segment(path)}", pieces, query=query, headers={"content-length": str(size)})


class Draft(io.FileIO):
    """A temporary file of the client's, which becomes the workspace's, as one step, when it is closed."""

    discarded = True  # until it is whole

    def __init__(self, link: Link, path: bytes, action: str, size: int | None, version: str | None) -> None:
        """`size` and `version` are those of the file which is there, if there is one."""
        with tempfile.TemporaryFile() as file:
            self._fd = os.dup(file.fileno())
        super().__init__(self._fd, "r+")
        self._link = link
        self._path = path
        self._version = version
        self._appends = action[0] == "a"
        self._mode = "w" if action[0] == "r" else action[0]
        self._changed = action[0] == "w" or size is None
        self._start = size or 0 if self._appends else 0  # what is before this is on the server already
        self._lacks_start = False
        try:
            if action in ("r+", "a+") and size is not None:
                self._load()
            elif self._start:
                self._lacks_start = True
                super().truncate(self._start)
        except BaseException:
            self.close()
            raise
        self.discarded = False

    def fileno(self) -> int:
        raise io.UnsupportedOperation("fileno")  # as locally: what was written by it would go unnoticed

    def readinto(self, buffer: "WriteableBuffer") -> int:
        self._require_start()
        return super().readinto(buffer) or 0

    def readall(self) -> bytes:
        self._require_start()
        return super().readall()

    def write(self, data: "ReadableBuffer") -> int:
        if self._appends:
            self.seek(0, os.SEEK_END)
        self._changed = True
        try:
            self._link.require_room(self.tell() + memoryview(data).nbytes - self._start)
            return super().write(data)
        except BaseException:
            self.discarded = True  # it now has a gap, and must never be taken for the whole file
            raise

    def truncate(self, size: int | None = None) -> int:
        size = self.tell() if size is None else size
        if 0 <= size < self._start:
            if size:
                self._require_start()
            self._mode, self._start, self._lacks_start = "w", 0, False
        size = super().truncate(size)
        self._changed = True
        return size

    def close(self) -> None:
        if self.closed:
            return
        try:
            if not self.discarded and self._changed:
                end = os.fstat(self._fd).st_size

                def pieces() -> Iterator[bytes]:
                    return (os.pread(self._fd, _PIECE, at) for at in range(self._start, end, _PIECE))

                upload(self._link, self._path, self._mode, end - self._start, pieces, self._version)
        finally:
            super().close()

    def _load(self) -> None:
        with Download(self._link, self._path, {}) as source, open(self._fd, "wb", closefd=False) as copy:
            shutil.copyfileobj(source, copy, _PIECE)
            self._start = source.size * self._appends
        self.seek(0)

    def _require_start(self) -> None:
        if self._lacks_start:
            raise io.UnsupportedOperation("It was opened only to append. To read it or cut it too, use the mode 'a+'.")
