"""The unified diff of an edit. Only the places known to have changed are compared, so a big file stays cheap."""

import difflib
import heapq
import io
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from workstead._tools.limits import clipped

_CONTEXT = 3
_WIDTH = 500
_COMPARED_LINES = 300  # difflib is quadratic or worse, so a longer stretch is shown as replaced whole


class Changed(NamedTuple):
    """A range of bytes, and by how many it has grown or is about to."""

    start: int
    end: int
    growth: int


class _Block(NamedTuple):
    """Whole lines of the old file, and those that replace them."""

    start: int
    removed: list[bytes]
    added: list[bytes]

    @property
    def end(self) -> int:
        return self.start + sum(map(len, self.removed))


def combined(made: list[Changed], new: list[Changed]) -> list[Changed]:
    """Given sorted ranges of one text, those already changed and those about to be, all of them afterwards."""
    result: list[Changed] = []
    shift, reach = 0, -1
    for (start, end, growth), is_new in heapq.merge(((c, False) for c in made), ((c, True) for c in new)):
        group = result.pop() if start <= reach else Changed(start + shift, 0, 0)
        shift, reach = shift + (growth if is_new else 0), max(reach, end)
        result.append(Changed(group.start, reach + shift, group.growth + growth))
    return result


def unified(before: bytes, after: bytes, changes: list[Changed], most: int) -> Iterator[str]:
    """The hunks, of which the first `most` lines are sure to be right. `changes` are ranges of `after`."""
    hunks: list[list[_Block]] = []
    for block in islice(_blocks(before, after, changes), most + 1):
        if hunks and before.count(b"\n", hunks[-1][-1].end, block.start) <= 2 * _CONTEXT:
            hunks[-1].append(block)
        else:
            hunks.append([block])
    number, counted_to, shift = 1, 0, 0
    for hunk in hunks:
        start = hunk[0].start
        for _ in range(_CONTEXT):
            start = before.rfind(b"\n", 0, max(0, start - 1)) + 1
        end = hunk[-1].end
        for _ in range(_CONTEXT):
            end = _line_end(before, end)
        number, counted_to = number + before.count(b"\n", counted_to, start), start
        length = before.count(b"\n", start, end) + (end > start and not before.endswith(b"\n", start, end))
        growth = sum(len(block.added) - len(block.removed) for block in hunk)
        yield f"@@ -{_range(number, length)} +{_range(number + shift, length + growth)} @@"
        shift += growth
        for block in hunk:
            yield from _marked(" ", _lines(before[start : block.start]))
            column = _first_difference(block)
            yield from _marked("-", block.removed, column)
            yield from _marked("+", block.added, column)
            start = block.end
        yield from _marked(" ", _lines(before[start:end]))


def _blocks(before: bytes, after: bytes, changes: list[Changed]) -> Iterator[_Block]:
    shift = 0
    for start, end, growth in _whole_lines(after, changes):
        old, new = _lines(before[start - shift : end - shift - growth]), _lines(after[start:end])
        position = start - shift
        for is_equal, removed, added in _compared(old, new):
            if not is_equal and (removed or added):
                yield _Block(position, removed, added)
            position += sum(map(len, removed))
        shift += growth


def _whole_lines(after: bytes, changes: list[Changed]) -> Iterator[Changed]:
    """The changes, widened to line ends that both versions have, and joined where they share a line."""
    current = None
    for start, end, growth in changes:
        if current and (start < current.end or current.end == len(after)):
            reach = current.end if end < current.end else _line_end(after, end)
            current = Changed(current.start, reach, current.growth + growth)
        else:
            if current:
                yield current
            current = Changed(after.rfind(b"\n", 0, start) + 1, _line_end(after, end), growth)
    if current:
        yield current


def _compared(old: list[bytes], new: list[bytes]) -> Iterator[tuple[bool, list[bytes], list[bytes]]]:
    head = _shared(old, new)
    yield True, old[:head], new[:head]
    tail = _shared(old[head:][::-1], new[head:][::-1])
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    if max(len(old), len(new)) > _COMPARED_LINES:
        yield False, old, new
        return
    for tag, old_start, old_end, new_start, new_end in difflib.SequenceMatcher(None, old, new).get_opcodes():
        yield tag == "equal", old[old_start:old_end], new[new_start:new_end]


def _shared(first: Sequence[object], second: Sequence[object]) -> int:
    differences = (index for index, (one, other) in enumerate(zip(first, second, strict=False)) if one != other)
    return next(differences, min(len(first), len(second)))


def _first_difference(block: _Block) -> int:
    firsts = [lines[0].decode(errors="replace") for lines in (block.removed, block.added) if lines]
    return _shared(*firsts) if len(firsts) == 2 else 0


def _marked(mark: str, lines: list[bytes], column: int = 0) -> Iterator[str]:
    for line in lines:
        text = line.decode(errors="replace").removeprefix("\ufeff").removesuffix("\n").removesuffix("\r")
        yield mark + clipped(text, _WIDTH, column)
        if not line.endswith(b"\n"):
            yield "\\ No newline at end of file"
        column = 0


def _lines(data: bytes) -> list[bytes]:
    return io.BytesIO(data).readlines()  # unlike `splitlines`, this breaks at LF alone


def _line_end(data: bytes, position: int) -> int:
    return data.find(b"\n", position) + 1 or len(data)


def _range(start: int, length: int) -> str:
    return str(start) if length == 1 else f"{start if length else start - 1},{length}"
