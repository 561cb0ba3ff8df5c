"""Take secrets' values out of what a server sends back, however it is cut into pieces."""

import base64
import html
import json
import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from urllib.parse import quote, quote_plus

_SHORTEST_DISGUISE = 8  # a shorter run of base64 or hex would turn up by chance
_MOST_HELD = 1 << 20


class Scrubber:
    def __init__(self, values: Mapping[bytes, bytes], on_found: Callable[[], None] = lambda: None) -> None:
        """`values` gives what to put in place of each."""
        self._forms = {form: stand_in for value, stand_in in values.items() for form in _forms(value)}
        self._on_found = on_found
        self._held = b""

    def whole(self, data: bytes) -> bytes:
        return self._replaced(data, self._spans(data))

    def feed(self, data: bytes) -> bytes:
        """Holds back only an ending that could begin a value. None has a line break, so a line is never delayed."""
        data = self._held + data
        spans = self._spans(data)
        cut = min((_unfinished(data, form) for form in self._forms), default=len(data))
        for start, end, _ in spans:
            if start < cut < end:
                cut = start if len(data) - start < _MOST_HELD else end
        self._held = data[cut:]
        return self._replaced(data[:cut], [span for span in spans if span[1] <= cut])

    def end(self) -> bytes:
        data, self._held = self._held, b""
        return self.whole(data)

    def _spans(self, data: bytes) -> list[tuple[int, int, bytes]]:
        """In order, with those that overlap made one."""
        found = []
        for form, stand_in in self._forms.items():
            end = 0
            while (start := data.find(form, end)) >= 0:
                found.append((start, end := start + len(form), stand_in))
        spans: list[tuple[int, int, bytes]] = []
        for start, end, stand_in in sorted(found, key=lambda span: (span[0], -span[1])):
            if spans and start < spans[-1][1]:
                spans[-1] = (spans[-1][0], max(end, spans[-1][1]), spans[-1][2])
            else:
                spans.append((start, end, stand_in))
        return spans

    def _replaced(self, data: bytes, spans: list[tuple[int, int, bytes]]) -> bytes:
        if spans:
            self._on_found()
        parts, position = [], 0
        for start, end, stand_in in spans:
            parts += [data[position:start], stand_in]
            position = end
        return b"".join([*parts, data[position:]])


def _unfinished(data: bytes, form: bytes) -> int:
    """Where the longest ending of `data` starts that `form` begins with and goes on from."""
    start = max(0, len(data) - len(form) + 1)
    while (start := data.find(form[0], start)) >= 0:
        if form.startswith(data[start:]):
            return start
        start += 1
    return len(data)


@lru_cache(256)
def _forms(value: bytes) -> frozenset[bytes]:
    # Many servers take a header's bytes for Latin-1.
    escaped = {form.encode() for text in (value.decode(), value.decode("latin-1")) for form in _escapes(text)}
    disguised = {value.lower(), value.upper(), value.hex().encode(), value.hex().upper().encode(), *_in_base64(value)}
    return frozenset(escaped | {form for form in disguised if len(form) >= _SHORTEST_DISGUISE})


def _escapes(text: str) -> Iterator[str]:
    for url in {quote_plus(text), *(quote(text, safe) for safe in ("", "/", "!*'()", "!*'();/?:@&=+$,#"))}:
        yield from (url, quote(url, ""), re.sub("%..", lambda match: match[0].lower(), url))
    for string in {json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]}:
        yield from (string, string.replace("/", "\\/"), json.dumps(string)[1:-1])
        for characters, digits in (("<>&", "04x"), ("<>&='", "04x"), ("<>&'+`", "04X")):  # as Go, Gson and .NET write
            yield string.translate({ord(each): f"\\u{ord(each):{digits}}" for each in characters})
    yield from (text, html.escape(text), html.escape(text, quote=False), html.escape(text).replace("&#x27;", "&#39;"))


def _in_base64(value: bytes) -> Iterator[bytes]:
    """Alone, and at each of the three offsets inside something longer, less the characters shared with neighbours."""
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        yield encode(value)
        for offset in range(3):
            yield encode(bytes(offset) + value)[(offset * 8 + 5) // 6 : (offset + len(value)) * 8 // 6]
