"""Changes that name what a copy has already, so that an append or an edit of one place costs about what it wrote.

`["patch", digest, base, *splice]` is a chunk. `["versions", ino, born, rows]` are rows of `inodes`, each with a splice
in place of its list of chunks, against the version born then or, with None, the layers'.
"""

import stat
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from workstead._store.chunks import Chunks, digests_of
from workstead._store.database import Database
from workstead._store.tree import Tree

Key = tuple[Any, ...]
Splice = tuple[int, int, bytes]  # so many bytes from each end of the base, and what goes between

_WORTH_PATCHING = 256
_MOST_PATCHED = 1000  # past this it is a bulk change, such as a checkout, and looking costs more than it saves
_FILE = f"SELECT * FROM inodes WHERE ino = ? AND died = ? AND mode & {0o170000} = {stat.S_IFREG}"


def patches(layers: Sequence[Database], waiting: Mapping[str, set[Key]]) -> Iterator[Sequence[Any]]:
    """Takes the keys that it sees to out of `waiting`."""
    own, chunks, deaths = layers[0], Chunks(layers), defaultdict[int, list[int]](list)
    new, inodes = frozenset(waiting["chunks"]), waiting["inodes"]
    for ino, died in sorted(inodes) if len(inodes) <= _MOST_PATCHED else ():
        deaths[ino].append(died)
    for ino, each in deaths.items():
        versions = [row for died in each for row in own.query(_FILE, (ino, died))]
        if not versions or not (base := _base_of(layers, versions[0], waiting["steps"])):
            continue
        born, old = base
        if len(old) >= _WORTH_PATCHING:
            inodes -= {(ino, row[2]) for row in versions}
            yield "versions", ino, born, [(*row[:-1], *_splice(old, row[-1])) for row in versions]
        for row in versions:
            for digest, earlier in zip(digests_of(row[-1]), digests_of(old), strict=False):
                is_known = (earlier,) not in new
                if is_known and (digest,) in waiting["chunks"] and len(data := chunks.get(digest)) >= _WORTH_PATCHING:
                    waiting["chunks"].remove((digest,))
                    yield "patch", digest, earlier, *_splice(chunks.get(earlier), data)


def patched_chunk(layers: Sequence[Database], base: bytes, *splice: Any) -> bytes:
    return _spliced(Chunks(layers).get(base), *splice)


def patched_versions(layers: Sequence[Database], ino: int, born: int | None, rows: Any) -> list[Sequence[Any]]:
    """Empty if their base is missing."""
    if born is None:
        bases = [(node.content,)] if (node := Tree(layers[1:], 0).node(ino)) else []
    else:
        bases = layers[0].query("SELECT content FROM inodes WHERE born = ? AND ino = ? LIMIT 1", (born, ino))
    return [(*row[:-3], _spliced(old, *row[-3:])) for (old,) in bases for row in rows]


def _base_of(layers: Sequence[Database], oldest: Sequence[Any], new_steps: set[Key]) -> tuple[int | None, bytes] | None:
    """A version of the file that the copy is sure to have."""
    ino, born, *_, content = oldest
    if born and (born,) not in new_steps:
        return born, content
    beneath = Tree(layers[1:], 0).node(ino) if layers[1:] else None
    return (None, beneath.content) if beneath and beneath.is_file else None


def _splice(old: bytes, new: bytes) -> Splice:
    head = _alike(old, new)
    tail = _alike(old[head:][::-1], new[head:][::-1])
    return head, tail, new[head : len(new) - tail]


def _spliced(old: bytes, head: int, tail: int, middle: bytes) -> bytes:
    return old[:head] + middle + old[len(old) - tail :]


def _alike(one: bytes, other: bytes) -> int:
    """For how many bytes they begin alike."""
    return bisect_left(range(1, min(len(one), len(other)) + 1), True, key=lambda size: one[:size] != other[:size])
