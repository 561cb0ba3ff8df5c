"""Changes as users see them."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from workstead._fs.paths import to_text
from workstead._store import Delta


class Change(NamedTuple):
    path: str  # absolute
    kind: Literal["added", "modified", "removed"]


def changes_of(deltas: Iterable[Delta]) -> list[Change]:
    return [Change(to_text(delta.path), kind) for delta in deltas if (kind := delta.kind)]
