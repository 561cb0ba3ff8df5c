"""Which lines of two files correspond, with GNU diff's choice wherever there are several shortest answers.

That choice falls out of four stages, so each is kept: trim the common ends, set aside lines that would only slow the
search, split at Myers's middle snake, and slide each run of changes to its canonical place.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from workstead.backends._shell.programs.call import UncoveredError

_MOST_STEPS = 1_500_000  # about a second, and long before GNU starts to approximate
_KEEP, _UNMATCHED, _FREQUENT = 0, 1, 2


class Edit(NamedTuple):
    old_start: int
    old_end: int
    new_start: int
    new_end: int


def edits_between(before: list[bytes], after: list[bytes], context: int, check_alive: Callable[[], None]) -> list[Edit]:
    head = max(0, _common(iter(before), iter(after)) - context)
    tail = max(0, _common(reversed(before[head:]), reversed(after[head:])) - context)
    numbers: dict[bytes, int] = {}
    old, new = (
        [numbers.setdefault(line, len(numbers)) for line in lines[head : len(lines) - tail]]
        for lines in (before, after)
    )
    old_kept, new_kept = _worth_matching(old, new), _worth_matching(new, old)
    # Each ends with an unchanged line that is not there, which also serves as index -1.
    old_changed, new_changed = [True] * len(old) + [False], [True] * len(new) + [False]
    for x, y in _Search([old[x] for x in old_kept], [new[y] for y in new_kept], check_alive).matches():
        old_changed[old_kept[x]] = new_changed[new_kept[y]] = False
    _slide(old, old_changed, new_changed, check_alive)
    _slide(new, new_changed, old_changed, check_alive)
    edits, x, y = [], 0, 0
    while x < len(old) or y < len(new):
        x_end, y_end = old_changed.index(False, x), new_changed.index(False, y)
        if (x, y) != (x_end, y_end):
            edits.append(Edit(head + x, head + x_end, head + y, head + y_end))
        x, y = x_end + 1, y_end + 1
    return edits


def _common(first: Iterator[bytes], second: Iterator[bytes]) -> int:
    return sum(itertools.takewhile(bool, map(bytes.__eq__, first, second)))


def _rough_root(number: int) -> int:
    """The greatest power of two whose square is no more than the number."""
    return 1 << max(0, number.bit_length() - 1) // 2


def _worth_matching(lines: list[int], others: list[int]) -> list[int]:
    """All but the lines with no match, and those with very many that lie deep among the first kind."""
    counts, many = Counter(others), 5 * _rough_root(len(lines) // 64)
    kinds = [_FREQUENT if counts[line] > many else _KEEP if counts[line] else _UNMATCHED for line in lines]
    settled: list[int] = []
    for is_candidate, group in itertools.groupby(kinds, bool):
        run = list(group)
        if is_candidate and _UNMATCHED in run:
            start, end = run.index(_UNMATCHED), len(run) - run[::-1].index(_UNMATCHED)
            settled += [_KEEP] * start + _settle(run[start:end]) + [_KEEP] * (len(run) - end)
        else:
            settled += [_KEEP] * len(run)
    return [index for index, kind in enumerate(settled) if kind == _KEEP]


def _settle(run: list[int]) -> list[int]:
    """Take back the frequent lines that are too many, too close together, or near either end of the run."""
    longest = 0 if run.count(_FREQUENT) * 4 > len(run) else _rough_root(len(run) // 4)
    settled: list[int] = []
    for kind, group in itertools.groupby(run):
        length = len(list(group))
        settled += [_KEEP if kind == _FREQUENT and length > longest else kind] * length
    for _ in ("from the start", "from the end"):
        in_a_row = 0
        for index, kind in enumerate(settled):
            in_a_row = in_a_row + 1 if kind == _UNMATCHED else 0
            if in_a_row == 3 or (in_a_row and index >= 8):
                break
            if kind == _FREQUENT:
                settled[index] = _KEEP
        settled.reverse()
    return settled


class _Search:
    def __init__(self, old: list[int], new: list[int], check_alive: Callable[[], None]) -> None:
        self._old, self._new = old, new
        self._check_alive = check_alive
        self._steps = 0

    def matches(self) -> Iterator[tuple[int, int]]:
        old, new = self._old, self._new
        boxes = [(0, len(old), 0, len(new))]
        while boxes:
            left, right, top, bottom = boxes.pop()
            while left < right and top < bottom and old[left] == new[top]:
                yield left, top
                left, top = left + 1, top + 1
            while left < right and top < bottom and old[right - 1] == new[bottom - 1]:
                right, bottom = right - 1, bottom - 1
                yield right, bottom
            if left < right and top < bottom:
                x, y = self._middle(left, right, top, bottom)
                boxes += [(left, x, top, y), (x, right, y, bottom)]

    def _middle(self, left: int, right: int, top: int, bottom: int) -> tuple[int, int]:
        """Where the furthest paths from the two corners first meet. Diagonals are tried from the highest down."""
        old, new = self._old, self._new
        ahead, behind = {left - top: left}, {right - bottom: right}

        def next_diagonals(reached: dict[int, int]) -> range:
            low, high = min(reached), max(reached)
            return range(high + (1 if high < right - top else -1), low - (2 if low > left - bottom else 0), -2)

        while self._steps < _MOST_STEPS:
            self._check_alive()
            last, ahead = ahead, {}
            for diagonal in next_diagonals(last):
                x = start = max(last.get(diagonal - 1, -1) + 1, last.get(diagonal + 1, -1))
                while x < right and x - diagonal < bottom and old[x] == new[x - diagonal]:
                    x += 1
                self._steps += 1 + (x - start) // 4
                ahead[diagonal] = x
                if behind.get(diagonal, x + 1) <= x:
                    return x, x - diagonal
            last, behind = behind, {}
            for diagonal in next_diagonals(last):
                x = start = min(last.get(diagonal - 1, right + 1), last.get(diagonal + 1, right + 2) - 1)
                while x > left and x - diagonal > top and old[x - 1] == new[x - diagonal - 1]:
                    x -= 1
                self._steps += 1 + (start - x) // 4
                behind[diagonal] = x
                if x <= ahead.get(diagonal, x - 1):
                    return x, x - diagonal
        raise UncoveredError("diff is given files that differ too much")


def _slide(lines: list[int], changed: list[bool], other_changed: list[bool], check_alive: Callable[[], None]) -> None:
    """Merge runs of changes where equal lines allow it, and leave each as late as it can be, or facing the other's."""
    # Unchanged lines pair up in order, so a run is placed by how many of them come before it.
    faces_change = [other_changed[index - 1] for index, is_changed in enumerate(other_changed) if not is_changed]
    end = unchanged = 0
    while end < len(lines):
        if not changed[end]:
            end, unchanged = end + 1, unchanged + 1
            continue
        start, end = end, changed.index(False, end)
        length = 0
        while length != end - start:
            check_alive()
            length = end - start
            while start and lines[start - 1] == lines[end - 1]:
                start, end, unchanged = start - 1, end - 1, unchanged - 1
                changed[start], changed[end] = True, False
                while changed[start - 1]:
                    start -= 1
            facing = end if faces_change[unchanged] else len(lines)
            while end < len(lines) and lines[start] == lines[end]:
                changed[start], changed[end] = False, True
                start, end, unchanged = start + 1, changed.index(False, end), unchanged + 1
                facing = end if faces_change[unchanged] else facing
        while facing < end:
            start, end, unchanged = start - 1, end - 1, unchanged - 1
            changed[start], changed[end] = True, False
