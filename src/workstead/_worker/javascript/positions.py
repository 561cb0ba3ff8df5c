"""Trace a place in compiled TypeScript back to its source.

The compiler lays the code out anew and gives no source map. But it keeps nearly every token, in order, so the two
texts are lined up by their tokens. That is done only once an error asks for it.
"""

import bisect
import difflib
import re
from collections import Counter

_TOKEN = re.compile(
    r"""(?P<skipped>//[^\n]*|/\*.*?\*/|;)|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|[\w$]+|\S""", re.DOTALL
)
_LARGEST_COMPARISON = 40_000  # pairs of tokens. difflib's time grows with their number

Place = tuple[int, int]  # a line and a column, both from 1


class Positions:
    def __init__(self, source: str, compiled: str) -> None:
        self._theirs, self._their_places = _tokens(source)
        self._ours, self._our_places = _tokens(compiled)
        self._pairs: list[tuple[int, int]] = []
        self._line_up(range(len(self._ours)), range(len(self._theirs)))

    def in_source(self, place: Place) -> Place:
        if not self._pairs:
            return place
        token = bisect.bisect_right(self._our_places, place) - 1
        _, theirs = self._pairs[max(0, bisect.bisect_left(self._pairs, (token + 1, 0)) - 1)]
        return self._their_places[theirs]

    def _line_up(self, ours: range, theirs: range) -> None:
        """Patience diff: tokens that occur equally often on both sides split the work."""
        left, right = self._ours[ours.start : ours.stop], self._theirs[theirs.start : theirs.stop]
        if len(left) * len(right) <= _LARGEST_COMPARISON:
            for i, j, size in difflib.SequenceMatcher(None, left, right, autojunk=False).get_matching_blocks():
                self._pairs += zip(ours[i : i + size], theirs[j : j + size], strict=True)
            return
        i = j = 0
        anchors = _longest_rising(_counterparts(left, right))
        for next_i, next_j in anchors:
            self._line_up(ours[i:next_i], theirs[j:next_j])
            self._pairs.append((ours[next_i], theirs[next_j]))
            i, j = next_i + 1, next_j + 1
        if anchors:
            self._line_up(ours[i:], theirs[j:])


def _tokens(text: str) -> tuple[list[str], list[Place]]:
    starts = [0, *(found.end() for found in re.finditer("\n", text))]
    tokens, places = [], []
    for found in _TOKEN.finditer(text):
        if not found["skipped"]:
            line = bisect.bisect_right(starts, found.start())
            tokens.append(found[0].replace("'", '"'))
            places.append((line, found.start() - starts[line - 1] + 1))
    return tokens, places


def _counterparts(left: list[str], right: list[str]) -> list[tuple[int, int]]:
    counts, where = Counter(left), dict[str, list[int]]()
    for j in reversed(range(len(right))):
        where.setdefault(right[j], []).append(j)
    # Punctuation comes and goes with the types, so its counts can agree by chance.
    even = {token for token, found in where.items() if counts[token] == len(found) and token.strip("(){}[]<>,.:=?|")}
    return [(i, where[token].pop()) for i, token in enumerate(left) if token in even]


def _longest_rising(pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    ends: list[int] = []
    lengths = []
    for _, j in pairs:
        length = bisect.bisect_left(ends, j)
        ends[length : length + 1] = [j]
        lengths.append(length)
    chain: list[tuple[int, int]] = []
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == len(ends) - len(chain) - 1:
            chain.append(pair)
    return chain[::-1]
