"""Regular expressions over a file's lines. The pattern may be an agent's, so its time and size are bounded."""

import codecs
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from workstead._errors import InvalidArgumentError

_MAX_REGEX_SIZE = 100_000
_SPARE_SECONDS, _MAX_SECONDS, _SECONDS_PER_CHARACTER = 1.0, 3.0, 5e-6

_REGEX_TOKEN = re.compile(
    r"\\[pPN]\{[^}]*\}|\\.|\[\^?+\]?+(?:\[:\^?\w+:\]|\\.|[^\]])*+\]|\{(?:\d+,?\d*|,\d*)\}|.", re.DOTALL
)
# Syntax that can fail in a whole text where it succeeds in one of its lines: anchors, lookarounds, possession.
_SEES_PAST_LINE = re.compile(r"\\[AZzGKRX]|\(\?(?!:|i\)|P<)|\(\*|[*+?}]\+")


class Match(NamedTuple):
    """A line that `fs.grep` found. `line` counts from 1, and `text` has no line end."""

    path: str
    line: int
    text: str


class Searcher:
    """Matches line by line, within an allowance of time that grows with the text searched."""

    def __init__(self, pattern: str, *, ignore_case: bool, literal: bool) -> None:
        import regex

        source = _bounded(re.escape(pattern) if literal else pattern)
        try:
            self._regex = regex.compile(source, regex.MULTILINE | (regex.IGNORECASE if ignore_case else 0))
        except (regex.error, RecursionError, ValueError, OverflowError, KeyError) as error:
            raise InvalidArgumentError(
                f"{pattern!r:.200} is not a valid regular expression: {error}. Escape it, or search with literal."
            ) from None
        if "\n" in pattern and not self._regex.flags & regex.VERBOSE:
            raise InvalidArgumentError("The pattern has a line break, and grep matches one line at a time. Shorten it.")
        self._skips_ahead = literal or not _SEES_PAST_LINE.search(pattern)
        self._seconds = _SPARE_SECONDS

    def matches(self, path: str, pieces: Iterable[bytes]) -> Iterator[Match]:
        number = 1
        for text in _whole_lines(pieces):
            self._seconds = min(min(self._seconds, _SPARE_SECONDS) + len(text) * _SECONDS_PER_CHARACTER, _MAX_SECONDS)
            position = 0
            while position < len(text) and (start := self._next_candidate(text, position)) < len(text):
                number += text.count("\n", position, start)
                end = text.index("\n", start)
                if self._is_in(line := text[start:end], path, number):
                    yield Match(path, number, line)
                number, position = number + 1, end + 1
            number += text.count("\n", position)

    def _next_candidate(self, text: str, position: int) -> int:
        """The start of the first line that may match. One search of the whole text rules out most."""
        if self._skips_ahead:
            began = time.thread_time()
            try:
                found = self._regex.search(text, position, concurrent=True, timeout=0.1)
            except (TimeoutError, MemoryError):
                self._skips_ahead = False  # it may still be quick within single lines
                return position
            if found is not None and text.find("\n", found.start(), found.end()) >= 0:
                self._skips_ahead = False  # matches that span lines would cover the same text again and again
            self._seconds -= time.thread_time() - began
            return len(text) if found is None else text.rfind("\n", 0, found.start()) + 1
        return position

    def _is_in(self, line: str, path: str, number: int) -> bool:
        began = time.thread_time()
        with suppress(TimeoutError, MemoryError):
            if self._seconds > 0:
                found = self._regex.search(line, concurrent=True, timeout=self._seconds)
                self._seconds -= time.thread_time() - began
                return found is not None
        raise InvalidArgumentError(
            f"The pattern is too slow: it ran out of time at line {number} of {path}. "
            "Simplify it (repeats within repeats are the usual cause), or search with literal."
        )


def _bounded(pattern: str) -> str:
    """Refuse a pattern too large to compile, which no timeout covers: the library unrolls counted repeats.

    Braces that are not a count are escaped, or the library would take `{e}` and `{i}` for fuzzy matching.
    """
    tokens = _REGEX_TOKEN.findall(pattern) if len(pattern) <= _MAX_REGEX_SIZE else []
    sizes, last = [len(pattern) - len(tokens)], 0
    for token in tokens:
        if token == "(":
            sizes.append(0)
            continue
        if token == "+" or (token[0] == "{" and len(token) > 1):
            added = last * (1 if token == "+" else int(token[1:-1].partition(",")[0][:12] or 0))
            last += added
        elif token == ")" and len(sizes) > 1:
            added = last = sizes.pop()
        else:
            added, last = 1, last if token.isspace() else 1
        sizes[-1] += added
        if sizes[-1] > _MAX_REGEX_SIZE:
            break
    if sum(sizes) > _MAX_REGEX_SIZE:
        raise InvalidArgumentError(
            f"The pattern is too large: over {_MAX_REGEX_SIZE} characters with its repeats written out. Shorten it."
        )
    return "".join(r"\{" if token == "{" else token for token in tokens)


def _whole_lines(pieces: Iterable[bytes]) -> Iterator[str]:
    """A file's text in blocks of lines that each end in a plain newline. Nothing, if its first piece has a NUL."""
    held: list[bytes] = []
    for index, piece in enumerate(pieces):
        if index == 0:
            if b"\0" in piece:
                return
            piece = piece.removeprefix(codecs.BOM_UTF8)
        if cut := piece.rfind(b"\n") + 1:
            yield b"".join([*held, piece[:cut]]).decode("utf-8", "replace").replace("\r\n", "\n")
            held.clear()
        held.append(piece[cut:])
    if any(held):
        yield b"".join(held).decode("utf-8", "replace") + "\n"
