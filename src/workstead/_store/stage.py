"""Changes held in memory over a committed tree, until they become one step or are dropped."""

import itertools
import os
import stat
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from workstead._store.chunks import CHUNK_SIZE, DIGEST_SIZE, Chunks
from workstead._store.content import Content
from workstead._store.diff import Delta, diff
from workstead._store.node import Node, storable_time
from workstead._store.touched import Entry, Touched
from workstead._store.tree import Reader, Tree


def inode_numbers() -> Iterator[int]:
    """Numbers that no other stage, process or fork will use: a run of them from a random point among 2**62."""
    return itertools.count(2**32 + (int.from_bytes(os.urandom(8)) >> 2))


class Stage(Reader):
    """Keeps the tree's own rules (link counts, directory times). The caller has checked what POSIX asks of it."""

    def __init__(self, base: Tree, chunks: Chunks | None = None) -> None:
        self.base = base
        self.chunks = chunks or Chunks(base.layers)
        self.nodes: dict[int, Node] = {}  # one with no links has been removed
        self.entries: dict[int, dict[bytes, int | None]] = {}
        self.created: set[int] = set()  # inodes that the database has never seen
        self.growth = 0  # how many bytes larger its files are than the base's
        self._names: defaultdict[int, set[Entry]] | None = None
        self._numbers = inode_numbers()

    @property
    def changed(self) -> bool:
        return bool(self.nodes or self.entries)

    def deltas(self) -> list[Delta]:
        if not self.changed:
            return []
        # What is new is found by walking down from an entry of a directory that is not, and the base has none of it.
        entries = {(parent, name) for parent in self.entries.keys() - self.created for name in self.entries[parent]}
        return diff(self.base, self, Touched(entries, self.nodes.keys() - self.created))

    def node(self, ino: int) -> Node | None:
        if (node := self.nodes.get(ino)) is not None:
            return node if node.links else None
        return None if ino in self.created else self.base.node(ino)

    def lookup(self, directory: Node, name: bytes) -> Node | None:
        staged = self.entries.get(directory.ino)
        if staged is not None and name in staged:
            ino = staged[name]
            return None if ino is None else self.node(ino)
        node = None if directory.ino in self.created else self.base.lookup(directory, name)
        return node and self.nodes.get(node.ino, node)

    def children(self, directory: Node) -> dict[bytes, Node]:
        found = {} if directory.ino in self.created else self.base.children(directory)
        if self.nodes:
            found = {name: self.nodes.get(node.ino, node) for name, node in found.items()}
        for name, ino in self.entries.get(directory.ino, {}).items():
            if ino is None:
                found.pop(name, None)
            else:
                found[name] = self._current(ino)
        return found

    def entries_of(self, ino: int) -> list[Entry]:
        if self._names is None:
            self._names = defaultdict(set)
            for parent, names in self.entries.items():
                for name, named in names.items():
                    self._names[named or 0].add((parent, name))
        committed = [] if ino in self.created else self.base.entries_of(ino)
        return [*self._names[ino], *(entry for entry in committed if entry[1] not in self.entries.get(entry[0], ()))]

    def read(self, node: Node) -> Iterator[bytes]:
        return self.chunks.read(node)

    def open(self, node: Node) -> Content:
        return Content(self.chunks, node)

    def readlink(self, node: Node) -> bytes:
        return node.content

    def create(
        self, directory: Node, name: bytes, mode: int, data: Iterable[bytes] = (), mtime_ns: int | None = None
    ) -> Node:
        """Add a file with `data`, a symbolic link to `data`, or a directory."""
        if stat.S_ISLNK(mode):
            content = b"".join(data)
            size = len(content)
        else:
            size, content = self.chunks.put_all(data)
        now = time.time_ns()
        node = Node(self.new_ino(), mode, size, now if mtime_ns is None else storable_time(mtime_ns), 1, content)
        self.put(node)
        self._set_entry(directory, name, node.ino, now)
        return node

    def add_new(self, directory: Node, files: dict[bytes, Node]) -> None:
        """Put inodes that are fresh from `new_ino` under names that are free."""
        entries = self.entries.setdefault(directory.ino, {})
        for name, node in files.items():
            self.chunks.track(None, node)
            self.growth += node.size
            self.nodes[node.ino], entries[name] = node, node.ino
        self._entries_changed(directory, time.time_ns())

    def write(self, node: Node, data: Iterable[bytes], *, append: bool = False) -> None:
        node = self._current(node.ino)
        whole = node.size // CHUNK_SIZE if append else 0
        if append and node.size % CHUNK_SIZE:
            data = itertools.chain([self.chunks.get(node.content[-DIGEST_SIZE:])], data)
        size, content = self.chunks.put_all(data)
        self.set_content(node, whole * CHUNK_SIZE + size, node.content[: whole * DIGEST_SIZE] + content)

    def set_content(self, node: Node, size: int, content: bytes) -> None:
        """Give a file content whose chunks this stage can already read."""
        self.put(self._current(node.ino)._replace(size=size, content=content, mtime_ns=time.time_ns()))

    def set_mode(self, node: Node, permissions: int) -> None:
        self.put(self._current(node.ino)._replace(mode=stat.S_IFMT(node.mode) | permissions))

    def set_time(self, node: Node, mtime_ns: int) -> None:
        self.put(self._current(node.ino)._replace(mtime_ns=storable_time(mtime_ns)))

    def link(self, directory: Node, name: bytes, node: Node) -> None:
        """Name an inode once more, or bring back one that had lost its last name."""
        current = self.node(node.ino)
        self.put(current._replace(links=current.links + 1) if current else node._replace(links=1))
        self._set_entry(directory, name, node.ino, time.time_ns())

    def unlink(self, directory: Node, name: bytes, node: Node) -> None:
        """Remove a name, and everything beneath it if it is a directory."""
        now = time.time_ns()
        waiting = [(directory, name, node)]
        while waiting:
            directory, name, node = waiting.pop()
            if node.is_dir:
                waiting += [(node, *child) for child in self.children(node).items()]
            node = self._current(node.ino)
            self.put(node._replace(links=node.links - 1))
            self._set_entry(directory, name, None, now)

    def move(self, directory: Node, name: bytes, node: Node, new_directory: Node, new_name: bytes) -> None:
        """Give an inode another name, which must be free."""
        now = time.time_ns()
        self._set_entry(directory, name, None, now)
        self._set_entry(new_directory, new_name, node.ino, now)

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """If the block raises, take back what it staged, and keep what was staged before."""
        nodes, entries = dict(self.nodes), {parent: dict(names) for parent, names in self.entries.items()}
        growth = self.growth
        for node in nodes.values():
            self.chunks.track(None, node)  # its content must outlast being replaced in the block
        try:
            yield
        except BaseException:
            self.nodes, self.entries, self.growth, self._names = nodes, entries, growth, None
            raise

    def new_ino(self) -> int:
        ino = next(self._numbers)
        self.created.add(ino)
        return ino

    def put(self, node: Node) -> None:
        was = self.node(node.ino)
        self.growth += (node.size if node.links else 0) - (was.size if was else 0)
        self.chunks.track(self.nodes.get(node.ino), node)
        self.nodes[node.ino] = node

    def _current(self, ino: int) -> Node:
        node = self.node(ino)
        assert node is not None, "the caller looked it up in this stage"
        return node

    def _set_entry(self, directory: Node, name: bytes, ino: int | None, now: int) -> None:
        self.entries.setdefault(directory.ino, {})[name] = ino
        self._entries_changed(directory, now)

    def _entries_changed(self, directory: Node, now: int) -> None:
        self._names = None
        if parent := self.node(directory.ino):
            self.nodes[parent.ino] = Node(parent.ino, parent.mode, 0, now, 1, b"")
