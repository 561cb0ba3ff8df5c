"""Messages in a stream of bytes: a kind, a length, and that much data. The host imports this too."""

from __future__ import annotations

CELL = b"C"  # JSON, from the host
STARTED = b"S"  # the number of cells that this interpreter has run before
STDOUT = b"1"
STDERR = b"2"
IMAGE = b"I"  # a PNG
NOTICE = b"N"
VALUE = b"V"  # JSON
ENDED = b"E"  # the exit code, or nothing if the cell was withdrawn before it started
DIED = b"D"  # the interpreter's exit code, or minus the signal that ended it

HEADER = 5
VALUE_BYTES = 1 << 20
IMAGE_BYTES = 3 << 20
MOST_IMAGES = 16


def pack(kind: bytes, data: bytes = b"") -> bytes:
    return kind + len(data).to_bytes(HEADER - 1, "big") + data


def size_in(header: bytes | bytearray) -> int:
    return int.from_bytes(header[1:HEADER], "big")


class Reader:
    def __init__(self) -> None:
        self._held = bytearray()

    def feed(self, data: bytes) -> list[tuple[bytes, bytes]]:
        """The frames that `data` completes. Raises ValueError for one that is larger than any that is sent."""
        held, found = self._held, []
        held += data
        while len(held) >= HEADER:
            if (end := HEADER + size_in(held)) > HEADER + IMAGE_BYTES:
                raise ValueError("not a frame")
            if len(held) < end:
                break
            found.append((bytes(held[:1]), bytes(held[HEADER:end])))
            del held[:end]
        return found
