"""Refuses JSON of too many values before it is parsed. Parsing stops every thread, and takes 50 times the room."""

from workstead._wire.failures import refusal

MOST_VALUES = 100_000


class JsonBound:
    """Counts, a piece at a time, the commas and opening brackets that are outside strings."""

    def __init__(self) -> None:
        self._values = 0
        self._quotes = 0
        self._escape = b""  # a backslash that ended the last piece

    def feed(self, piece: bytes) -> None:
        plain = (self._escape + piece).replace(b"\\\\", b"").replace(b'\\"', b"")
        self._escape = b"\\" * plain.endswith(b"\\")
        began_in_string = self._quotes % 2
        self._quotes += plain.count(b'"')
        self._values += plain.count(b"\0")  # of UTF-16, which the parser takes and this could not follow
        if is_within := self._quotes <= 4 * MOST_VALUES:
            outside = b"".join(plain.split(b'"')[began_in_string::2])
            self._values += sum(map(outside.count, (b",", b"[", b"{")))
        if not is_within or self._values > MOST_VALUES:
            raise refusal("too_large", f"JSON may have {MOST_VALUES:,} values at most. Put such data in a file.")
