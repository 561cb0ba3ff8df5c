"""Undo gzip or deflate a bounded piece at a time, so that a small answer cannot become a large allocation."""

import zlib
from collections.abc import Iterable, Iterator

_PIECE = 256 << 10


class InflateError(ValueError):
    """The compressed answer is not whole."""


def inflated(pieces: Iterable[bytes | None], *, is_bare: bool = False) -> Iterator[bytes | None]:
    """A None, for nothing to read yet, is passed on. `is_bare` is for deflate with no wrapper."""
    stream = None
    for piece in pieces:
        if piece is None:
            yield None
            continue
        data, is_full = piece, False
        while data or is_full:
            if stream is None or stream.eof:  # gzip files may be joined end to end
                stream = zlib.decompressobj(-zlib.MAX_WBITS if is_bare else zlib.MAX_WBITS | 32)
            try:
                plain = stream.decompress(data, _PIECE)
            except zlib.error:
                raise InflateError("The compressed answer is damaged") from None
            yield plain
            data = stream.unused_data if stream.eof else stream.unconsumed_tail
            is_full = len(plain) == _PIECE and not stream.eof
    if stream is not None and not stream.eof:
        raise InflateError("The compressed answer is cut short")
