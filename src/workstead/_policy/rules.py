"""A workspace's stored policy, in the form that checks use."""

from collections.abc import Mapping
from typing import Any

from workstead._policy.patterns import Patterns
from workstead._store import Node, Reader, paths_of

SETTING = "policy"
DEFAULTS: dict[str, Any] = {
    "read_only": [],
    "hidden": [],
    "allowed_suffixes": None,
    "max_file_bytes": 2 << 30,
    "max_total_bytes": 10 << 30,
    "max_run_bytes": None,
}
UNLIMITED = 1 << 62

_LEAST_SCRATCH = 16 << 20  # programs need some, however small the quota
_LEAST_HISTORY = 1 << 30
_ROOTS = (b"/workspace", b"/home/agent")


class Rules:
    def __init__(self, stored: Mapping[str, Any] | None = None) -> None:
        given = DEFAULTS | dict(stored or {})
        hidden, read_only = ([*given[key], *given.get(f"{key}_targets", ())] for key in ("hidden", "read_only"))
        self.hidden = Patterns(hidden)
        self.read_only = Patterns(read_only)
        self.has_paths = bool(hidden or read_only)
        self.paths_key = (tuple(hidden), tuple(read_only))
        suffixes = given["allowed_suffixes"]
        self.suffixes: tuple[str, ...] | None = None if suffixes is None else tuple(suffixes)
        self.binds_names = self.has_paths or suffixes is not None
        self.max_file, self.max_total, self.max_run = (
            UNLIMITED if given[key] is None else int(given[key])
            for key in ("max_file_bytes", "max_total_bytes", "max_run_bytes")
        )
        self.max_scratch = max(self.max_total, _LEAST_SCRATCH)
        self.max_database = max(4 * self.max_total, _LEAST_HISTORY)

    def hides(self, path: bytes, node: Node | None, tree: Reader | None) -> bool:
        """`tree` is where to look for the node's other names."""
        return path not in _ROOTS and _covers(self.hidden, path, node, tree)

    def protects(self, path: bytes, node: Node | None, tree: Reader | None) -> str | None:
        """Why this cannot be changed, if it cannot."""
        if self.hides(path, node, tree):
            return "is hidden"
        if _covers(self.read_only, path, node, tree):
            return "is read-only"
        return self.refuses_link(path) if node is not None and node.is_link else None

    def refuses_link(self, path: bytes) -> str | None:
        """A link on the way to a protected path would decide what that path holds."""
        is_on_the_way = any(patterns and patterns.leads_through(path) for patterns in (self.hidden, self.read_only))
        return "leads to a protected path, so no link there can be made or changed" if is_on_the_way else None

    def refuses_suffix(self, path: bytes) -> str | None:
        if self.suffixes is None:
            return None
        name = path.rpartition(b"/")[2].decode("utf-8", "surrogateescape").lower()
        if any(name.endswith(suffix.lower()) if suffix else "." not in name[1:] for suffix in self.suffixes):
            return None
        return f"has none of the allowed suffixes ({', '.join(map(repr, self.suffixes))})"


def _covers(patterns: Patterns, path: bytes, node: Node | None, tree: Reader | None) -> bool:
    if not patterns:
        return False
    if node is not None and node.links > 1 and tree is not None:
        return any(map(patterns.covers, [path, *paths_of(tree, node.ino)]))
    return patterns.covers(path)
