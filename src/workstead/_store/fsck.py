"""Check a workspace against each numbered rule of docs/format.md."""

import hashlib
import itertools
import stat
from collections.abc import Iterator

from workstead._errors import FormatError
from workstead._store.chunks import CHUNK_SIZE, DIGEST_SIZE, digests_of
from workstead._store.database import Database
from workstead._store.layers import digest_of
from workstead._store.schema import LIVE
from workstead._store.store import Store
from workstead._store.touched import Touched, touched_between
from workstead._store.tree import ROOT, Tree

_BATCH = 64


def problems(store: Store, required: tuple[bytes, ...]) -> Iterator[str]:
    """`required` are the directories that every revision must have."""
    with store.pin():
        try:
            yield from _problems(store, required)
        except (FormatError, TypeError, ValueError) as error:
            yield f"The check could not go on: {error}"


def _problems(store: Store, required: tuple[bytes, ...]) -> Iterator[str]:
    for layer, digest in zip(store.layers[1:], store.layer_digests, strict=True):
        if digest_of(layer.path) != digest:
            yield f"Rule 12: the layer {digest[:16]} does not have that SHA-256."
    for layer in store.layers:
        yield from (f"SQLite: {text}" for (text,) in layer.query("PRAGMA integrity_check") if text != "ok")

    # Read before the chunks, so that a step which commits meanwhile is not seen without its content.
    head, contents = store.steps.head(), set()
    for layer in store.layers:
        yield from _row_problems(layer)
        contents.update(layer.query(f"SELECT ino, size, content FROM inodes WHERE mode >> 12 = {stat.S_IFREG >> 12}"))
    lengths: dict[bytes, int] = {}
    for layer in store.layers:
        yield from _chunk_problems(layer, lengths)
    for ino, size, content in sorted(contents):
        yield from _content_problems(ino, size, content, lengths)

    snapshots = [snapshot.revision for snapshot in store.snapshots.all()]
    if max(snapshots, default=0) > store.steps.head():
        yield "Rule 11: a snapshot names a revision after the head."
    kept = sorted({*snapshots, *range(store.horizon, head + 1)})
    everything = Touched(set(), set())
    for layer in store.layers:
        everything |= touched_between(layer, -1, kept[0])
    yield from _tree_problems(store.tree(kept[0]), store.tree(kept[0]), everything, required)
    # A rule that held at one revision can fail at the next only where a row changed between them.
    for earlier, later in itertools.pairwise(kept):
        touched = touched_between(store.database, earlier, later)
        if touched.entries or touched.inodes:
            yield from _tree_problems(store.tree(earlier), store.tree(later), touched, required)


def _row_problems(layer: Database) -> Iterator[str]:
    head = "(SELECT coalesce(max(revision), 0) FROM steps)"
    for table, key in (("inodes", "ino"), ("entries", "parent, name")):
        previous_end = f"lag(died, 1, 0) OVER (PARTITION BY {key} ORDER BY died)"
        spans = f"SELECT {key}, born, died, {previous_end} AS previous FROM {table}"
        for row in layer.query(f"SELECT {key} FROM ({spans}) WHERE born < previous OR born >= died"):
            yield f"Rule 1: the rows of {table} for {row} overlap, or end before they begin."
        for row in layer.query(f"SELECT {key} FROM {table} WHERE born > {head} OR died > {head} AND died != {LIVE}"):
            yield f"Rule 11: a row of {table} for {row} is dated after the head."
    for (name,) in layer.query("SELECT DISTINCT name FROM entries"):
        if not isinstance(name, bytes) or name in (b"", b".", b"..") or len(name) > 255 or {*name} & {*b"/\0"}:
            yield f"Rule 3: {name!r:.80} is not a valid name."
    sql = f"SELECT ino, mode, size, length(content) FROM inodes WHERE links AND mode >> 12 != {stat.S_IFREG >> 12}"
    for ino, mode, size, length in layer.query(sql):
        if not (stat.S_ISDIR(mode) or stat.S_ISLNK(mode)):
            yield f"Rule 7: inode {ino} has the mode {mode:o}."
        elif size != length or bool(size) != stat.S_ISLNK(mode):
            yield f"Rule 8: inode {ino} has size {size} and {length} bytes of content."


def _chunk_problems(layer: Database, lengths: dict[bytes, int]) -> Iterator[str]:
    last = -1
    while batch := layer.query("SELECT id, digest, data FROM chunks WHERE id > ? ORDER BY id LIMIT ?", (last, _BATCH)):
        last = batch[-1][0]
        for _, digest, data in batch:
            lengths[digest] = len(data)
            if not isinstance(data, bytes) or hashlib.sha256(data).digest() != digest:
                yield f"Rule 10: chunk {digest.hex()[:16]} does not have that SHA-256."


def _content_problems(ino: int, size: int, content: bytes, lengths: dict[bytes, int]) -> Iterator[str]:
    if len(content) != -(-size // CHUNK_SIZE) * DIGEST_SIZE:
        yield f"Rule 9: inode {ino} has the wrong number of chunks for its size."
        return
    for number, digest in enumerate(digests_of(content)):
        if digest not in lengths:
            yield f"Rule 10: chunk {digest.hex()[:16]} of inode {ino} is missing."
        elif lengths[digest] != min(CHUNK_SIZE, size - number * CHUNK_SIZE):
            yield f"Rule 9: chunk {number} of inode {ino} has the wrong length."


def _tree_problems(earlier: Tree, tree: Tree, touched: Touched, required: tuple[bytes, ...]) -> Iterator[str]:
    at = f"at revision {tree.revision}"
    for path in (b"/", *required):
        if not (node := tree.find(path)) or not node.is_dir:
            yield f"Rule 2: {path.decode()} is not a directory {at}."
    inodes, reachable = set(touched.inodes), {ROOT}
    for parent, name in sorted(touched.entries):
        ino = tree.ino_at(parent, name)
        inodes.update(filter(None, (ino, earlier.ino_at(parent, name))))
        if ino is not None and not ((directory := tree.node(parent)) and directory.is_dir):
            yield f"Rule 4: the name {name!r} lies in inode {parent}, which is not a directory {at}."
    for ino in sorted(inodes):
        node, names = tree.node(ino), len(tree.entries_of(ino)) + (ino == ROOT)
        was = earlier.node(ino)
        if was and was.is_dir and not (node and node.is_dir) and tree.children(was):
            yield f"Rule 4: inode {ino} holds names, but is not a directory {at}."
        if node is None:
            if names:
                yield f"Rule 4: inode {ino} has a name, but is missing {at}."
        elif not _reaches_root(tree, ino, reachable):
            yield f"Rule 5: inode {ino} cannot be reached {at}."
        elif node.links != names or (node.is_dir and names != 1):
            yield f"Rule 6: inode {ino} counts {node.links} links and has {names} names {at}."


def _reaches_root(tree: Tree, ino: int, reachable: set[int]) -> bool:
    climbed: set[int] = set()
    while ino not in reachable:
        if ino in climbed or not (entries := tree.entries_of(ino)):
            return False
        climbed.add(ino)
        ino = entries[0][0]
    reachable |= climbed
    return True
