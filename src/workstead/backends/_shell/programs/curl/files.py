"""What curl reads and writes: the workspace's files, and its own three streams."""

import errno
from collections.abc import Iterable, Iterator

from workstead._egress.client import Body
from workstead._errors import file_error
from workstead.backends._shell.file_calls import LARGEST_FILE
from workstead.backends._shell.programs.call import ProgramCall
from workstead.backends._shell.programs.curl.failure import READ_ERROR, WRITE_ERROR, CurlError, from_file

STANDARD_INPUT = ("-", "/dev/stdin")
_TOO_MUCH = f"The shell isolate's curl holds up to {LARGEST_FILE >> 20} MiB"


def raw(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


class Files:
    def __init__(self, call: ProgramCall) -> None:
        self.stdout, self.stderr = bytearray(), bytearray()
        self._call = call
        self._streams = {"-": self.stdout, "/dev/stdout": self.stdout, "/dev/stderr": self.stderr}
        self._held = 0

    def source(self, path: str) -> Body:
        """A file is read only as it is sent."""
        if path in STANDARD_INPUT or path == "/dev/null":
            return Body.of(b"" if path == "/dev/null" else self._call.read_input())
        view = self._call.view
        try:
            view.open(spot := view.locate(path)).close()
        except OSError as error:
            raise from_file(READ_ERROR, path, error) from None
        return Body(lambda: view.read(spot), spot.node.size)

    def read(self, path: str) -> bytes:
        source = self.source(path)
        self._held += source.size or 0
        if self._held > LARGEST_FILE:
            raise CurlError(READ_ERROR, f"{_TOO_MUCH} of data. Send a larger file with -T or -F.", is_ours=True)
        return b"".join(source.pieces())

    def write(self, path: str, pieces: Iterable[bytes], *, append: bool = False, make_parents: bool = False) -> None:
        if path in self._streams or path == "/dev/null":
            for piece in pieces:
                if path != "/dev/null":
                    self._print(self._streams[path], piece)
            return
        view = self._call.view
        try:
            view.write(view.locate(path, make_parents=make_parents), self._bounded(path, pieces), append=append)
        except OSError as error:
            raise from_file(WRITE_ERROR, path, error) from None

    def _print(self, stream: bytearray, piece: bytes) -> None:
        if len(stream) + len(piece) > LARGEST_FILE:
            message = f"{_TOO_MUCH} of output. Save a larger answer with -o FILE."
            raise CurlError(WRITE_ERROR, message, is_ours=True, is_final=True)
        stream += piece

    def _bounded(self, path: str, pieces: Iterable[bytes]) -> Iterator[bytes]:
        """Wherever the file lies, a server that never stops must not fill the disk."""
        size, limit = 0, self._call.way_out.largest_file if self._call.way_out else None
        for piece in pieces:
            yield piece  # first, so that a quota has its own say
            if limit is not None and (size := size + len(piece)) > limit:
                raise file_error(errno.EFBIG, path, f"the limit for a file is {limit:,} bytes")
