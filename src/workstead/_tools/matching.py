"""Find an edit's `old` text in a file. It works on bytes, so that nothing else in the file is decoded or respelt."""

import heapq
import re
from collections.abc import Iterator

Span = tuple[int, int]

_BLANKS = b" \t"
_QUOTES = {quote.encode(): b"'" for quote in "\u2018\u2019\u201a\u201b"} | {
    quote.encode(): b'"' for quote in "\u201c\u201d\u201e\u201f"
}
# The look-behind tries each run of blanks once, which keeps this linear.
_TRAILING = re.compile(rb"[ \t](?<![ \t]{2})[ \t]*+(?=[\r\n])")
_SHORTENED = re.compile(b"|".join([_TRAILING.pattern, b"\r\n", *_QUOTES]))


def normalised(text: bytes) -> bytes:
    """With LF for every line end, no blanks before one, and straight quotes."""
    text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    for curly, straight in _QUOTES.items():
        text = text.replace(curly, straight)
    return _TRAILING.sub(b"", text) if b" \n" in text or b"\t\n" in text else text


class Exact:
    def __init__(self, data: bytes, old: bytes) -> None:
        self._data = data
        self._old = old

    def spans(self, *, overlapping: bool) -> Iterator[Span]:
        previous_end = 0
        for start, end in _occurrences(self._data, self._old, overlapping):
            # A match that begins with the LF of a CRLF takes the CR too, which would otherwise be left astray.
            splits_ending = start > previous_end and self._data.startswith(b"\r\n", start - 1)
            yield start - splits_ending, end
            previous_end = end


class Loose:
    """Matches where file and text are equal once `normalised`, and gives the places in the file as it is."""

    def __init__(self, data: bytes, old: bytes) -> None:
        self._size = len(data)
        self._data = data if data.endswith((b"\n", b"\r")) else data + b"\n"
        self._old = old

    def spans(self, *, overlapping: bool) -> Iterator[Span]:
        text, wanted = normalised(self._data), normalised(self._old)
        if not wanted.strip():
            return
        found = _occurrences(text, wanted, overlapping)
        if (bare := wanted.rstrip(_BLANKS)) != wanted:
            # Blanks at the end of `old` may be ignored only where the file's line ends too.
            at_line_ends = ((start, end - 1) for start, end in _occurrences(text, bare + b"\n", overlapping))
            found = heapq.merge(found, at_line_ends)
        starts, ends, previous_end = _Offsets(self._data), _Offsets(self._data), 0
        for start, end in found:
            first = starts.original(start, past_blanks=self._old[0] not in _BLANKS)
            if overlapping or first >= previous_end:
                previous_end = min(ends.original(end, past_blanks=bare != wanted), self._size)
                yield first, previous_end


class _Offsets:
    """Turns rising offsets in the normalised text into offsets in the original, in one pass."""

    def __init__(self, data: bytes) -> None:
        self._places = _SHORTENED.finditer(data)
        self._next = next(self._places, None)
        self._lost = 0

    def original(self, offset: int, *, past_blanks: bool) -> int:
        """Where blanks were dropped at this very offset, `past_blanks` chooses the side."""
        while place := self._next:
            at, is_blank = place.start() - self._lost, place[0][0] in _BLANKS
            if at > offset or (at == offset and not (is_blank and past_blanks)):
                break
            self._lost += len(place[0]) - (0 if is_blank else 1)
            self._next = next(self._places, None)
        return offset + self._lost


def _occurrences(data: bytes, wanted: bytes, overlapping: bool) -> Iterator[Span]:
    start = data.find(wanted)
    while start >= 0:
        yield start, start + len(wanted)
        start = data.find(wanted, start + (1 if overlapping else len(wanted)))
