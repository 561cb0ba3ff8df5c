"""Trees, as flat listings by path."""

import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from dulwich.objects import parse_tree

from workstead._errors import GitError
from workstead._fs.paths import to_text
from workstead._git.forms import UnsupportedError
from workstead._git.storage.objects import TREE, Objects, id_of

SUBMODULE = 0o160000
EMPTY_TREE = id_of(TREE, 0, [])

_MOST_ENTRIES = 2_000_000  # a few trees that name one another can stand for billions of paths

Item = tuple[int, bytes]  # a mode as git records it, and an object
Listing = Mapping[bytes, Item]


class Flat(NamedTuple):
    files: Listing
    trees: frozenset[bytes]


def entries(objects: Objects, sha: bytes | None) -> dict[bytes, Item]:
    if sha is None or sha == EMPTY_TREE:
        return {}
    found: dict[bytes, Item] = {}
    for name, mode, child in parse_tree(objects.content(sha, TREE), 20):
        if name.lower() in (b"", b".", b"..", b".git") or b"/" in name or name in found:
            raise GitError(f"the tree {sha.decode()} has the invalid name {to_text(name)!r}")
        found[name] = (git_mode(mode) if stat.S_ISREG(mode) else mode, child)
    return found


def git_mode(mode: int) -> int:
    return stat.S_IFLNK if stat.S_ISLNK(mode) else 0o100755 if mode & 0o100 else 0o100644


def flatten(objects: Objects, tree: bytes) -> Flat:
    files, trees, waiting, seen = {}, set(), [(b"", tree)], 0
    while waiting:
        prefix, sha = waiting.pop()
        trees.add(sha)
        for name, item in entries(objects, sha).items():
            seen = _counted(seen)
            if item[0] == stat.S_IFDIR:
                waiting.append((prefix + name + b"/", item[1]))
            else:
                files[prefix + name] = item
    return Flat(files, frozenset(trees - {EMPTY_TREE}))


def item_at(objects: Objects, tree: bytes, path: bytes) -> Item | None:
    item: Item | None = (stat.S_IFDIR, tree)
    for name in filter(None, path.split(b"/")):
        item = entries(objects, item[1]).get(name) if item and item[0] == stat.S_IFDIR else None
    return item


def differences(
    objects: Objects, old: bytes | None, new: bytes, enter: Callable[[bytes], bool]
) -> Iterator[tuple[bytes, Item | None, Item | None]]:
    """The files that differ between two trees. Only directories that differ, and that `enter` accepts, are opened."""
    waiting: list[tuple[bytes, bytes | None, bytes | None]] = [(b"", old, new)]
    seen = 0
    while waiting:
        prefix, *shas = waiting.pop()
        before, after = (entries(objects, sha) for sha in shas)
        for name in before.keys() | after.keys():
            if (pair := (before.get(name), after.get(name)))[0] != pair[1]:
                seen = _counted(seen)
                trees = [item[1] if item and item[0] == stat.S_IFDIR else None for item in pair]
                files = [item if item and item[0] != stat.S_IFDIR else None for item in pair]
                if any(trees) and enter(prefix + name):
                    waiting.append((prefix + name + b"/", trees[0], trees[1]))
                if any(files):
                    yield prefix + name, files[0], files[1]


def directories_of(paths: Iterable[bytes]) -> set[bytes]:
    found = {path.rpartition(b"/")[0] for path in paths}
    for folder in list(found):
        while folder and (folder := folder.rpartition(b"/")[0]) not in found:
            found.add(folder)
    return found | {b""}


def write(add: Callable[[int, bytes], object], files: Listing, stored: frozenset[bytes]) -> tuple[bytes, Flat]:
    """Store the trees for a listing, apart from those known to be `stored`."""
    folders: dict[bytes, dict[bytes, Item]] = {folder: {} for folder in directories_of(files)}
    for path, item in files.items():
        folder, _, name = path.rpartition(b"/")
        folders[folder][name] = item
    shas = []
    for folder in sorted(folders, key=len, reverse=True):
        ordered = sorted(folders[folder].items(), key=lambda pair: pair[0] + b"/" * (pair[1][0] == stat.S_IFDIR))
        data = b"".join(b"%o %s\0%s" % (mode, name, bytes.fromhex(sha.decode())) for name, (mode, sha) in ordered)
        shas.append(id_of(TREE, len(data), [data]))
        if shas[-1] not in stored:
            add(TREE, data)
        if folder:
            parent, _, name = folder.rpartition(b"/")
            if name in folders[parent]:
                raise GitError(f"the index has both a file and a directory at {to_text(folder)!r}")
            folders[parent][name] = (stat.S_IFDIR, shas[-1])
    return shas[-1], Flat(dict(files), frozenset(shas))


def _counted(seen: int) -> int:
    if seen >= _MOST_ENTRIES:
        raise UnsupportedError(f"a tree has over {_MOST_ENTRIES:,} entries")
    return seen + 1
