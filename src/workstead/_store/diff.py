"""What differs between two trees, by path, in time proportional to the difference."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from workstead._store.node import Node, alike
from workstead._store.touched import Touched
from workstead._store.tree import ROOT, Reader


class Delta(NamedTuple):
    path: bytes
    before: Node | None
    after: Node | None

    @property
    def kind(self) -> Literal["added", "modified", "removed"] | None:
        """How a user would describe it. None for bookkeeping: a directory's time, a count of links."""
        if self.before is None:
            return "added"
        if self.after is None:
            return "removed"
        retimed = self.before.mtime_ns != self.after.mtime_ns and not self.after.is_dir
        return "modified" if retimed or not alike(self.before, self.after) else None

    @property
    def is_directory_time(self) -> bool:
        """Whether it says no more than that a directory's names were changed at some point."""
        return self.after is not None and self.after.is_dir and self.kind is None

    def reversed(self) -> "Delta":
        return Delta(self.path, self.after, self.before)


def diff(old: Reader, new: Reader, touched: Touched) -> list[Delta]:
    """The differences between two trees whose rows agree outside `touched`, parents before their children."""
    before, after = _affected(old, touched), _affected(new, touched)
    deltas = (Delta(path, before.get(path), after.get(path)) for path in sorted(before.keys() | after.keys()))
    return [delta for delta in deltas if delta.before != delta.after]


def combined(steps: Iterable[Iterable[Delta]]) -> list[Delta]:
    """The net effect of several steps, given oldest first."""
    net: dict[bytes, Delta] = {}
    for deltas in steps:
        for delta in deltas:
            net[delta.path] = delta._replace(before=net.get(delta.path, delta).before)
    return [delta for _, delta in sorted(net.items()) if delta.before != delta.after]


def paths_of(tree: Reader, ino: int) -> list[bytes]:
    """Every name of an inode."""
    paths = _DirectoryPaths(tree)
    return [paths.of(parent) + b"/" + name for parent, name in tree.entries_of(ino)]


def _affected(tree: Reader, touched: Touched) -> dict[bytes, Node]:
    """Every path that leads through a touched entry or ends at a touched inode."""
    paths = _DirectoryPaths(tree)
    found: dict[bytes, Node] = {}
    tops = []
    for parent, name in touched.entries:
        if (directory := tree.node(parent)) and (node := tree.lookup(directory, name)):
            tops.append((paths.of(parent) + b"/" + name, node))
    for path, node in sorted(tops):
        if path not in found:
            found[path] = node
            if node.is_dir:
                found.update(tree.descendants(path, node))
    for ino in touched.inodes - {node.ino for node in found.values() if node.links == 1}:
        if node := tree.node(ino):
            for parent, name in tree.entries_of(ino):
                found[paths.of(parent) + b"/" + name] = node
    return found


class _DirectoryPaths:
    def __init__(self, tree: Reader) -> None:
        self._tree = tree
        self._known = {ROOT: b""}

    def of(self, ino: int) -> bytes:
        climbed = []
        while ino not in self._known:
            [(parent, name)] = self._tree.entries_of(ino)
            climbed.append((ino, name))
            ino = parent
        path = self._known[ino]
        for ino, name in reversed(climbed):
            path = self._known[ino] = path + b"/" + name
        return path
