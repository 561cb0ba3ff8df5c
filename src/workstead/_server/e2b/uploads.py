"""A request's body, piece by piece, into files. Each is a step once it is whole."""

import posixpath
import zlib
from collections.abc import Iterator
from typing import IO, Any

from python_multipart import MultipartParser
from python_multipart.exceptions import MultipartParseError
from python_multipart.multipart import parse_options_header

from workstead._fs.files import Files
from workstead._server.e2b.failures import E2bError
from workstead._server.e2b.paths import absolute

_PIECE = 1 << 20
_CUT_SHORT = "The upload ends too early. The file that it was in the middle of was not written."


class Upload:
    """A body that is one file."""

    def __init__(self, fs: Files, path: str | None) -> None:
        self.written: list[dict[str, Any]] = []
        self._fs = fs
        self._path = path
        self._file: IO[bytes] | None = None
        self._name = ""

    def feed(self, data: bytes) -> None:
        (self._file or self._begin(self._path)).write(data)

    def finish(self) -> None:
        self.feed(b"")
        self._end()

    def abandon(self, error: BaseException) -> None:
        if self._file:
            self._file.__exit__(type(error), error, None)

    def _begin(self, path: str | None) -> IO[bytes]:
        if not path:
            raise E2bError(400, "The upload has no path. Give one in the query.")
        self._name = absolute(path)
        self._file = self._fs.open(self._name, "wb")
        return self._file

    def _end(self) -> None:
        file, self._file = self._file, None
        if file:
            file.close()
            self.written.append({"name": posixpath.basename(self._name), "type": "file", "path": self._name})


class Form(Upload):
    """`multipart/form-data`, in which each field named `file` is one."""

    def __init__(self, fs: Files, path: str | None, content_type: str) -> None:
        super().__init__(fs, path)
        self._headers: list[list[bytes]] = []
        self._is_whole = False
        if not (boundary := parse_options_header(content_type)[1].get(b"boundary")):
            raise E2bError(400, "The Content-Type of a form needs a boundary.")
        self._parser = MultipartParser(
            boundary,
            {
                "on_part_begin": self._headers.clear,
                "on_header_begin": lambda: self._headers.append([b"", b""]),
                "on_header_field": lambda data, start, end: self._add_to_header(0, data[start:end]),
                "on_header_value": lambda data, start, end: self._add_to_header(1, data[start:end]),
                "on_headers_finished": self._begin_part,
                "on_part_data": self._add_to_part,
                "on_part_end": self._end,
                "on_end": self._end_form,
            },
        )

    def feed(self, data: bytes) -> None:
        try:
            self._parser.write(data)
        except MultipartParseError as error:
            raise E2bError(400, f"The body is not multipart/form-data: {error}") from None

    def finish(self) -> None:
        if not self._is_whole:
            raise E2bError(400, _CUT_SHORT)

    def _add_to_header(self, side: int, data: bytes) -> None:
        self._headers[-1][side] += data

    def _begin_part(self) -> None:
        disposition = next((value for name, value in self._headers if name.lower() == b"content-disposition"), b"")
        # Under its own key, the parser would cut a name that looks like a Windows path down to its last part.
        options = parse_options_header(disposition.replace(b"; filename=", b"; path=", 1))[1]
        if options.get(b"name") == b"file":
            if self._path and self.written:
                raise E2bError(
                    400, "The query names one path, and the form has several files. Only the first was written."
                )
            name = options.get(b"path") or options.get(b"filename", b"")
            self._begin(self._path or name.decode(errors="replace"))

    def _add_to_part(self, data: bytes, start: int, end: int) -> None:
        if self._file:
            self._file.write(data[start:end])

    def _end_form(self) -> None:
        self._is_whole = True


class Gunzip:
    def __init__(self, most: int) -> None:
        self._inflater = zlib.decompressobj(16 + zlib.MAX_WBITS)
        self._left = self._most = most

    def pieces(self, data: bytes) -> Iterator[bytes]:
        try:
            while piece := self._inflater.decompress(data, _PIECE):
                self._left -= len(piece)
                if self._left < 0:
                    raise E2bError(413, f"An upload may unpack to {self._most:,} bytes at most.")
                yield piece
                data = self._inflater.unconsumed_tail
        except zlib.error as error:
            raise E2bError(400, f"The body is not gzip: {error}") from None
        if self._inflater.unused_data:
            raise E2bError(400, "The body goes on after the end of its gzip stream.")

    def finish(self) -> None:
        if not self._inflater.eof:
            raise E2bError(400, _CUT_SHORT)
