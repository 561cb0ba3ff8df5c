"""The file tree as it was at one revision."""

from collections.abc import Iterable, Iterator, Sequence

from workstead._errors import FormatError
from workstead._store import recent
from workstead._store.database import Database
from workstead._store.familiar import Familiar
from workstead._store.node import Node
from workstead._store.steps import Head
from workstead._store.touched import Entry, Touched

ROOT = 1
_UNKNOWN = 0  # no inode has this number

_NODE = "SELECT ino, mode, size, mtime_ns, links, content FROM inodes"
_VALID = "died > ? AND born <= ?"


class Reader:
    """What a committed tree and a staged one have in common. Paths are absolute, and no link is followed."""

    def node(self, ino: int) -> Node | None:
        raise NotImplementedError

    def lookup(self, directory: Node, name: bytes) -> Node | None:
        raise NotImplementedError

    def children(self, directory: Node) -> dict[bytes, Node]:
        raise NotImplementedError

    def entries_of(self, ino: int) -> list[Entry]:
        raise NotImplementedError

    @property
    def root(self) -> Node:
        root = self.node(ROOT)
        if root is None:
            raise FormatError("The database is damaged: it has no root directory. Restore a backup.")
        return root

    def find(self, path: bytes) -> Node | None:
        node: Node | None = self.root
        for name in filter(None, path.split(b"/")):
            if node is None or not node.is_dir:
                return None
            node = self.lookup(node, name)
        return node

    def descendants(self, path: bytes, directory: Node) -> Iterator[tuple[bytes, Node]]:
        """Everything beneath a directory, parents before their children."""
        waiting = [(path, directory)]
        while waiting:
            path, directory = waiting.pop()
            for name, node in self.children(directory).items():
                yield path + b"/" + name, node
                if node.is_dir:
                    waiting.append((path + b"/" + name, node))


class Tree(Reader):
    """A row never changes for a revision that has been committed, so this needs no transaction to stay consistent.

    It remembers what it has read, both to save queries and to tell later whether a run's inputs have changed.
    A row in an upper layer hides the row with the same key below it.
    """

    def __init__(self, layers: Sequence[Database], revision: int, familiar: Familiar | None = None) -> None:
        self.layers = layers
        self.revision = revision
        self._familiar = familiar or Familiar.nothing(Head(revision))
        self._at = (revision, revision)
        self._nodes: dict[int, Node | None] = {}
        self._entries: dict[Entry, int | None] = {}
        self._listings: dict[int, dict[bytes, int]] = {}
        self._walked: recent.Walked | None = None

    def node(self, ino: int) -> Node | None:
        if ino not in self._nodes:
            self._nodes[ino] = self._familiar.nodes.get(ino) or self._query_node(ino)
        return self._nodes[ino]

    def ino_at(self, parent: int, name: bytes) -> int | None:
        if (listing := self._listings.get(parent)) is not None:
            return listing.get(name)
        if (entry := (parent, name)) not in self._entries:
            ino = self._familiar.entries.get(entry, _UNKNOWN)
            self._entries[entry] = self._query_entry(entry) if ino == _UNKNOWN else ino
        return self._entries[entry]

    def lookup(self, directory: Node, name: bytes) -> Node | None:
        ino = self.ino_at(directory.ino, name)
        return None if ino is None else self._named(ino)

    def children(self, directory: Node) -> dict[bytes, Node]:
        if directory.ino not in self._listings:
            listings = self._query_listings([directory.ino])
            self._load(listings[directory.ino].values())
            self._listings.update(listings)
        return {name: self._named(ino) for name, ino in self._listings[directory.ino].items()}

    def preload(self, directories: Iterable[Node]) -> None:
        """For a walk: list many directories in two queries a layer, less what the last walk has read already."""
        walked = self._walked = self._walked or recent.resume(self.layers[0], self.revision)
        wanted = [directory.ino for directory in directories if directory.ino not in self._listings]
        walked.listings.update(self._query_listings([ino for ino in wanted if ino not in walked.listings]))
        inos = [ino for parent in wanted for ino in walked.listings[parent].values()]
        self._load(unknown := [ino for ino in inos if ino not in walked.nodes])
        walked.nodes.update((ino, self._named(ino)) for ino in unknown)
        self._nodes.update(zip(inos, map(walked.nodes.__getitem__, inos), strict=True))
        self._listings.update((ino, walked.listings[ino]) for ino in wanted)

    def entries_of(self, ino: int) -> list[Entry]:
        if (found := self._familiar.names.get(ino)) is None:
            sql = f"SELECT parent, name FROM entries INDEXED BY entries_ino WHERE ino = ? AND {_VALID}"
            found = list({entry for layer in self.layers for entry in layer.query(sql, (ino, *self._at))})
        names = [entry for entry in found if len(self.layers) == 1 or self.ino_at(*entry) == ino]
        self._familiar.note_names(ino, names.copy())
        return names

    def has_read(self, touched: Touched, later: "Tree") -> bool:
        """Whether anything read from this tree is among `touched`, a directory's time aside."""
        if any(entry in self._entries or entry[0] in self._listings for entry in touched.entries):
            return True
        for ino in touched.inodes:
            if (was := self._nodes.get(ino)) is not None:
                now = later.node(ino)
                if now is None or not was.is_dir or was.mode != now.mode:
                    return True
        return False

    def _query_node(self, ino: int) -> Node | None:
        for layer in self.layers:
            if rows := layer.query(f"{_NODE} WHERE ino = ? AND {_VALID} LIMIT 1", (ino, *self._at)):
                self._familiar.note_node(node := Node(*rows[0]) if rows[0][4] else None)
                return node
        return None

    def _query_entry(self, entry: Entry) -> int | None:
        sql = f"SELECT ino FROM entries WHERE parent = ? AND name = ? AND {_VALID} LIMIT 1"
        for layer in self.layers:
            if rows := layer.query(sql, (*entry, *self._at)):
                break
        ino: int | None = rows[0][0] if rows else None
        self._familiar.note_entry(entry, ino)
        return ino

    def _query_listings(self, parents: list[int]) -> dict[int, dict[bytes, int]]:
        listings: dict[int, dict[bytes, int]] = {ino: {} for ino in parents}
        sql = (
            "SELECT parent, name, ino FROM entries INDEXED BY entries_listing "
            f"WHERE parent IN (SELECT value FROM json_each(?)) AND {_VALID}"
        )
        for layer in reversed(self.layers if parents else []):
            for parent, name, ino in layer.query(sql, (str(parents), *self._at)):
                if ino is None:
                    listings[parent].pop(name, None)
                else:
                    listings[parent][name] = ino
        return listings

    def _named(self, ino: int) -> Node:
        node = self._nodes.get(ino) or self.node(ino)
        if node is None:
            raise FormatError(
                f"The database of {self.layers[0].name} is damaged: inode {ino} is missing. Restore a backup."
            )
        return node

    def _load(self, inos: Iterable[int]) -> None:
        for layer in self.layers:
            inos = [ino for ino in inos if ino not in self._nodes]
            if inos:
                sql = f"{_NODE} WHERE ino IN (SELECT value FROM json_each(?)) AND {_VALID}"
                for row in layer.query(sql, (str(inos), *self._at)):
                    self._nodes[row[0]] = Node(*row) if row[4] else None
