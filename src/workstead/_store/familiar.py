"""What recent steps read of the newest tree. Most steps walk the same few folders, and need not ask for them again."""

from collections.abc import Mapping
from typing import NamedTuple, TypeVar

from workstead._store.node import Node
from workstead._store.steps import Head
from workstead._store.touched import Entry

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")

_MOST = 128  # of each kind. Every open workspace has one of these
_LONGEST_CONTENT = 256


class Familiar(NamedTuple):
    """Any tree at the revision of `head` may read it and add to it."""

    head: Head
    nodes: dict[int, Node]
    entries: dict[Entry, int | None]
    names: dict[int, list[Entry]]

    @classmethod
    def nothing(cls, head: Head) -> "Familiar":
        return cls(head, {}, {}, {})

    def note_node(self, node: Node | None) -> None:
        if node is not None and len(node.content) <= _LONGEST_CONTENT:
            _note(self.nodes, node.ino, node)

    def note_entry(self, entry: Entry, ino: int | None) -> None:
        _note(self.entries, entry, ino)

    def note_names(self, ino: int, names: list[Entry]) -> None:
        if len(names) == 1:
            _note(self.names, ino, names)

    def after(
        self, head: Head, nodes: Mapping[int, Node], entries: Mapping[int, Mapping[bytes, int | None]]
    ) -> "Familiar":
        """What still holds once the next step, `head`, has written these."""
        if not nodes and not entries:
            return Familiar(head, self.nodes, self.entries, self.names)
        if len(nodes) + sum(map(len, entries.values())) > _MOST:
            return self.nothing(head)
        later = Familiar(head, self.nodes.copy(), self.entries.copy(), self.names.copy())
        for ino, node in nodes.items():
            if node.links and node.is_dir:
                later.note_node(node)
            else:
                later.nodes.pop(ino, None)
                later.names.pop(ino, None)
        for parent, names in entries.items():
            for name, named in names.items():
                later.entries.pop((parent, name), None)
                later.names.pop(named or 0, None)
        return later


def _note(known: dict[_Key, _Value], key: _Key, value: _Value) -> None:
    if len(known) >= _MOST:
        known.clear()
    known[key] = value
