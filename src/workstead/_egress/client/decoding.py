"""Undo an answer's `Content-Encoding`."""

import itertools
from collections.abc import Callable, Iterator

from workstead._egress.client.exchange import Response
from workstead._egress.client.failures import RequestError
from workstead._egress.inflate import InflateError, inflated

ACCEPTED_ENCODINGS = b"deflate, gzip"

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
    try:
        for plain in inflated(itertools.chain([start], pieces), is_bare=is_bare):
            check()
            if plain:
                yield plain
    except InflateError as error:
        raise RequestError("encoding", str(error)) from None
