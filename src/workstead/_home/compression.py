"""gzip, a piece at a time."""

import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from workstead._errors import FormatError

_GZIP = 31  # zlib's window bits for that framing
_LEVEL = 3
_PIECE = 1 << 20


def pieces_of(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while piece := file.read(_PIECE):
            yield piece


def compressed(pieces: Iterable[bytes]) -> Iterator[bytes]:
    compressor = zlib.compressobj(_LEVEL, wbits=_GZIP)
    yield from map(compressor.compress, pieces)
    yield compressor.flush()


def decompressed(pieces: Iterable[bytes], called: str) -> Iterator[bytes]:
    decompressor = zlib.decompressobj(_GZIP)
    try:
        for piece in pieces:
            while piece and not decompressor.eof:
                yield decompressor.decompress(piece, _PIECE)
                piece = decompressor.unconsumed_tail
        yield decompressor.flush()
    except zlib.error as error:
        raise FormatError(f"{called} is damaged, or is not a Workstead archive ({error}).") from None
    if not decompressor.eof:
        raise FormatError(f"{called} ends early. Copy it again.")
