"""Open up what a server sends far enough for the scrubber to see into it. Damaged input is `ValueError`."""

from collections.abc import Generator

from workstead._egress.flows import Pieces
from workstead._egress.scrub import Scrubber

DECODABLE = ([b"gzip"], [b"x-gzip"], [b"deflate"])
_FINAL, _RESERVED, _CONTROL, _MASKED = 0x80, 0x70, 0x08, 0x80  # bits of a WebSocket frame's first two bytes


def scrubbed(pieces: Pieces, scrubber: Scrubber) -> Pieces:
    for piece in pieces:
        yield None if piece is None else scrubber.feed(piece)
    yield scrubber.end()


def scrubbed_frames(pieces: Pieces, scrubber: Scrubber) -> Pieces:
    """A WebSocket server's frames. Each message is scrubbed as a whole, and nothing is held back past its end."""
    waiting = bytearray()

    def take(size: int, *, exactly: bool = True) -> Generator[None, None, bytes]:
        while len(waiting) < (size if exactly else min(size, 1)):
            if (piece := next(pieces, b"")) is None:
                yield None
            elif piece:
                waiting.extend(piece)
            else:
                raise EOFError
        taken = bytes(waiting[:size])
        del waiting[:size]
        return taken

    try:
        while True:
            first, size = yield from take(2)
            if first & _RESERVED or size & _MASKED or (first & _CONTROL and size > 125):
                raise ValueError("the frame cannot be read")
            if size > 125:
                size = int.from_bytes((yield from take(2 if size == 126 else 8)))
            if first & _CONTROL:
                yield _frame(first, scrubber.whole((yield from take(size)))[:125])
                continue
            kind = first & ~_FINAL
            while True:
                size -= len(data := (yield from take(size, exactly=False)))
                final = 0 if size else first & _FINAL
                yield _frame(kind | final, scrubber.feed(data) + (scrubber.end() if final else b""))
                kind = 0  # a continuation
                if not size:
                    break
    except EOFError:
        return


def _frame(first: int, payload: bytes) -> bytes:
    if (size := len(payload)) < 126:
        return bytes([first, size]) + payload
    return bytes([first]) + (b"\x7e" + size.to_bytes(2) if size < 1 << 16 else b"\x7f" + size.to_bytes(8)) + payload
