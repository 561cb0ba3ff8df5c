"""A step's changes, in few enough words for a model."""

from collections.abc import Sequence
from typing import NamedTuple

from workstead._fs.changes import Change
from workstead._tools.limits import clipped, counted
from workstead._tools.names import shown_briefly


class Mention(NamedTuple):
    path: str
    kind: str
    inside: int  # the changes beneath it that it stands for

    def __str__(self) -> str:
        name = f"{self.kind} {clipped(shown_briefly(self.path), 200)}"
        return f"{name}/ with {counted(self.inside, 'path')}" if self.inside else name


def mentions(changes: Sequence[Change], most: int) -> list[Mention]:
    """Where they do not all fit, a new or removed folder stands for its contents, so that it crowds nothing out."""
    if len(changes) <= most:
        return [Mention(path, kind, 0) for path, kind in changes]
    tops: dict[tuple[str, str], tuple[str, str]] = {}
    inside: dict[tuple[str, str], int] = {}
    for path, kind in sorted(changes):  # a folder sorts before what it holds
        top = tops.get((path.rpartition("/")[0], kind)) if kind != "modified" else None
        tops[path, kind] = top = top or (path, kind)
        inside[top] = inside.get(top, -1) + 1
    return [Mention(*top, count) for top, count in list(inside.items())[:most]]


def summary(mentioned: Sequence[Mention], total: int) -> str:
    words = [*map(str, mentioned)]
    if rest := total - sum(each.inside + 1 for each in mentioned):
        words.append(f"and {rest:,} more" if words else counted(rest, "change"))
    return ", ".join(words)
