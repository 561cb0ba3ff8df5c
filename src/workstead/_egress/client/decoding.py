"""Undo `Content-Encoding` a piece at a time, so that a small answer cannot become a large allocation."""

import itertools
import zlib
from collections.abc import Callable, Iterator

from workstead._egress.client.exchange import Response
from workstead._egress.client.failures import RequestError

ACCEPTED_ENCODINGS = b"deflate, gzip"

_PIECE = 256 * 1024
_MOST_LAYERS = 5


def decoded(response: Response) -> Iterator[bytes]:
    """There is no telling how much will come: the caller sets the limit."""
    listed = b",".join(value for name, value in response.headers if name.lower() == b"content-encoding").lower()
    layers = [name for name in map(bytes.strip, listed.split(b",")) if name not in (b"", b"identity", b"none")]
    if len(layers) > _MOST_LAYERS or not set(layers) <= {b"gzip", b"x-gzip", b"deflate"}:
        raise RequestError("encoding", "Unrecognized content encoding type: only deflate and gzip are understood")
    pieces = response.pieces()
    for layer in reversed(layers):
        pieces = _inflated(pieces, layer, response.check)
    return pieces


def _inflated(pieces: Iterator[bytes], layer: bytes, check: Callable[[], None]) -> Iterator[bytes]:
    start = b""
    while len(start) < 2 and (piece := next(pieces, None)) is not None:
        start += piece
    if not start:
        return
    # Some servers send `deflate` without the zlib wrapper that it should have.
    is_bare = layer == b"deflate" and (start[0] & 0x0F != 8 or int.from_bytes(start[:2]) % 31 != 0)
    window = -zlib.MAX_WBITS if is_bare else zlib.MAX_WBITS | 32
    stream = zlib.decompressobj(window)
    try:
        for data in itertools.chain([start], pieces):
            is_full = False
            while data or is_full:
                check()
                if stream.eof:  # gzip files may be joined end to end
                    stream = zlib.decompressobj(window)
                if output := stream.decompress(data, _PIECE):
                    yield output
                data = stream.unused_data if stream.eof else stream.unconsumed_tail
                is_full = len(output) == _PIECE and not stream.eof
    except zlib.error:
        raise RequestError("encoding", "The compressed answer is damaged") from None
    if not stream.eof:
        raise RequestError("encoding", "The compressed answer is cut short")
