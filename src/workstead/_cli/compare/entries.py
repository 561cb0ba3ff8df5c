"""Read what paths hold in one fork, and make them hold that in another."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from workstead._fs.paths import SCRATCH, TREES
from workstead._fs.view import View
from workstead._fs.volume import Spot

_CACHES = SCRATCH + b"/.cache"  # package managers' downloads: large, and no command's result


class Entry(NamedTuple):
    """What a path holds, times aside."""

    mode: int
    content: bytes  # a file's digest, or a link's target
    first_name: bytes | None  # of a file that has several


def spot_at(view: View, path: bytes) -> Spot | None:
    """No link is followed, on the way either: where a link has replaced a folder, the folder's files are gone."""
    if (tree := next((tree for tree in TREES if (path + b"/").startswith(tree + b"/")), None)) is None:
        return None
    spot = view.locate(tree)
    for name in path[len(tree) :].split(b"/")[1:]:
        if not spot.node.is_dir or (spot := view.child(spot, name)).found is None:
            return None
    return spot


def beneath(view: View, tree: bytes) -> Iterator[Spot]:
    waiting = [view.locate(tree)]
    while waiting:
        yield (spot := waiting.pop())
        if spot.node.is_dir and spot.path != _CACHES:
            with suppress(FileNotFoundError):  # a background process has removed it
                waiting += view.children(spot)


def with_other_names(view: View, paths: set[bytes]) -> set[bytes]:
    """These paths, and the hard links to their files."""
    linked = [spot for path in paths if (spot := spot_at(view, path)) and spot.node.links > 1]
    names = Counter(map(_identity, linked))
    if not (incomplete := {_identity(spot) for spot in linked if names[_identity(spot)] < spot.node.links}):
        return paths
    return paths | {spot.path for tree in TREES for spot in beneath(view, tree) if _identity(spot) in incomplete}


def entries(view: View, paths: Iterable[bytes]) -> dict[bytes, Entry]:
    """Of those paths that exist."""
    found: dict[bytes, Entry] = {}
    first_names: dict[tuple[int, int], bytes] = {}
    for path in sorted(paths):
        with suppress(FileNotFoundError):
            if spot := spot_at(view, path):
                first_name = first_names.setdefault(_identity(spot), path) if spot.node.links > 1 else None
                found[path] = Entry(spot.node.mode, _content(view, spot), first_name)
    return found


def copy(source: View, target: View, paths: set[bytes]) -> None:
    """Make these paths in `target` what they are in `source`. A FIFO or a socket cannot be made, and is left out."""
    paths = with_other_names(target, with_other_names(source, paths))
    wanted, present = entries(source, paths), entries(target, paths)
    # If one name of a file is wrong, all go: writing through it would change the others.
    wrong = {path for path in paths if wanted.get(path) != present.get(path)}
    broken = {side[path].first_name for side in (wanted, present) for path in wrong & side.keys()} - {None}
    wrong |= {path for side in (wanted, present) for path, entry in side.items() if entry.first_name in broken}
    for path in sorted(wrong):
        with suppress(FileNotFoundError):
            _replace(source, target, path, wanted.get(path))
    for path in wanted:
        original, made = spot_at(source, path), spot_at(target, path)
        if original and made and original.node.mtime_ns != made.node.mtime_ns:
            target.set_time(made, original.node.mtime_ns)


def _replace(source: View, target: View, path: bytes, wanted: Entry | None) -> None:
    original = spot_at(source, path) if wanted else None
    if present := spot_at(target, path):
        if original and original.node.is_dir and present.node.is_dir:
            target.set_mode(present, original.node.mode)
            return
        target.unlink(present)
    if not (wanted and original):
        return
    free, node = target.locate(path, follow=False, make_parents=True), original.node
    if wanted.first_name and (first := spot_at(target, wanted.first_name)):
        target.link(first, free)
    elif node.is_file:
        target.create(free, node.mode, source.read(original))
    elif node.is_link or node.is_dir:
        target.create(free, node.mode, [wanted.content] * node.is_link)


def _content(view: View, spot: Spot) -> bytes:
    if not spot.node.is_file:
        return view.readlink(spot) if spot.node.is_link else b""
    digest = hashlib.sha256()
    for piece in view.read(spot):
        digest.update(piece)
    return digest.digest()


def _identity(spot: Spot) -> tuple[int, int]:
    return id(spot.volume), spot.node.ino
