"""How much a result may hold, and the ways of keeping to that."""

from collections.abc import Iterable
from itertools import islice

from workstead._tools.tool import Schema, count

TEXT_LIMIT = 50_000  # characters in a result, besides its closing notes
LINES_LIMIT = 2_000
LINE_LIMIT = 2_000


def brief(value: object) -> str:
    """Something that the model sent, short enough to quote back."""
    return repr(clipped(value, 80)) if isinstance(value, str) else f"of type {type(value).__name__}"


def clipped(text: str, most: int, around: int = 0) -> str:
    """At most `most` characters, among them the one at `around`, with an ellipsis wherever some are left out."""
    start = max(0, min(around - most // 4, len(text) - most))
    return ("…" if start else "") + text[start : start + most] + ("…" if start + most < len(text) else "")


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def fitting(lines: Iterable[str], most: int, room: int = TEXT_LIMIT) -> tuple[list[str], bool]:
    """The first lines that fit, and whether more follow. The very first always fits, so that paging advances."""
    kept: list[str] = []
    for line in lines:
        room -= len(line) + 1
        if len(kept) == min(most, LINES_LIMIT) or (kept and room < 0):
            return kept, True
        kept.append(line)
    return kept, False


def paging(plural: str, default: int) -> dict[str, Schema]:
    return {
        "offset": count(f"Which of the {plural} to start at, counted from 1.", 1),
        "limit": count(f"How many {plural} to show, up to {LINES_LIMIT}.", default),
    }


def page(lines: Iterable[str], offset: int, limit: int, *, plural: str, empty: str, narrower: str) -> str:
    """One page of a lazy listing, and how to get the next."""
    rest = iter(lines)
    skipped = sum(1 for _ in islice(rest, offset - 1))
    shown, more = fitting(rest, limit)
    if not shown:
        return f"[offset={offset} is past the end: the last of the {plural} is number {skipped}.]" if skipped else empty
    if more:
        last = skipped + len(shown)
        shown.append(f"[Showing {plural} {offset}-{last}. Continue with offset={last + 1}, or {narrower}.]")
    return "\n".join(shown)
