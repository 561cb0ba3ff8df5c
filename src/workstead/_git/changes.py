"""What differs between two sets of files, renames included."""

import stat
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from workstead._git.attributes import Attributes
from workstead._git.pathspec import Pathspec
from workstead._git.repository import Repository
from workstead._git.storage import trees
from workstead._git.storage.objects import BLOB
from workstead._git.storage.trees import SUBMODULE, Item, Listing
from workstead._git.worktree import converted

_WHOLE = 60_000  # git's unit of similarity
_MOST_PAIRS = 10_000
_MOST_COMPARED_BYTES = 2 << 20


class Change(NamedTuple):
    path: bytes
    old: Item | None
    new: Item | None
    renamed_from: bytes | None = None
    similarity: int = 0  # per cent

    @property
    def letter(self) -> bytes:
        if self.old is None or self.new is None:
            return b"A" if self.new else b"D"
        return b"R" if self.renamed_from else b"T" if stat.S_IFMT(self.old[0] ^ self.new[0]) else b"M"


class Changes:
    """Sorted by path, with a way to their content. Paths in `unstored` have their new content in the working tree."""

    def __init__(self, repo: Repository, found: Iterable[Change], unstored: Iterable[bytes] = ()) -> None:
        self.repo = repo
        self.all = sorted(found, key=lambda change: change.path)
        self._unstored = set(unstored)

    @classmethod
    def between(
        cls, repo: Repository, old: Listing, new: Listing, only: Pathspec, unstored: Iterable[bytes] = ()
    ) -> "Changes":
        paths = () if old == new else {path for path, _ in old.items() ^ new.items()}
        return cls(repo, (Change(path, old.get(path), new.get(path)) for path in paths if path in only), unstored)

    @classmethod
    def of_trees(cls, repo: Repository, old: bytes | None, new: bytes, only: Pathspec) -> "Changes":
        found = trees.differences(repo.objects, old, new, only.leads_into)
        return cls(repo, (Change(*change) for change in found if change[0] in only))

    @cached_property
    def attributes(self) -> Attributes:
        return self.repo.attributes()

    def before(self, change: Change) -> bytes:
        return self._stored(change.old)

    def after(self, change: Change) -> bytes:
        spot = self.repo.work.find(change.path) if change.new and change.path in self._unstored else None
        return converted(self.repo, self.attributes, change.path, spot) if spot else self._stored(change.new)

    def with_renames(self) -> "Changes":
        gone = [change for change in self.all if change.new is None]
        new = [change for change in self.all if change.old is None]
        if gone and new:
            pairs = _identical(gone, new)
            taken = {change for pair in pairs for change in pair[:2]}
            pairs += self._similar([c for c in gone if c not in taken], [c for c in new if c not in taken])
            taken = {change for pair in pairs for change in pair[:2]}
            renames = (Change(to.path, source.old, to.new, source.path, score) for source, to, score in pairs)
            self.all = sorted([*(c for c in self.all if c not in taken), *renames], key=lambda change: change.path)
        return self

    def _stored(self, item: Item | None) -> bytes:
        if item is not None and item[0] == SUBMODULE:
            return b"Subproject commit %s\n" % item[1]
        return self.repo.objects.content(item[1], BLOB) if item else b""

    def _similar(self, gone: list[Change], new: list[Change]) -> list[tuple[Change, Change, int]]:
        doubt = self.repo.call.doubt
        gone = [change for change in gone if change.old and stat.S_ISREG(change.old[0])]
        new = [change for change in new if change.new and stat.S_ISREG(change.new[0])]
        if not gone or not new:
            return []
        if len(gone) * len(new) > _MOST_PAIRS or max(len(gone), len(new)) > 1000:
            doubt("there are too many files to look for renames among")
            return []
        room, contents = _MOST_COMPARED_BYTES, {}
        for change in gone + new:
            contents[change] = self.before(change) if change.old else self.after(change)
            if (room := room - len(contents[change])) < 0:
                doubt("there is too much content to look for renames in")
                return []
        spans = {change: _spans(data) for change, data in contents.items()}
        found = []
        for source in gone:
            self.repo.call.check_alive()
            for to in new:
                larger = max(len(contents[source]), len(contents[to]), 1)
                (old, old_rest), (now, now_rest) = spans[source], spans[to]
                shared = sum(min(count, now[span]) for span, count in old.items() if span in now)
                score = shared * _WHOLE // larger
                # Whether an unfinished last line counts depends on the version of git.
                most = (shared + old_rest + now_rest) * _WHOLE // larger
                if most >= _WHOLE // 2 and (
                    most * 100 // _WHOLE != score * 100 // _WHOLE or self._has_driver(source, to)
                ):
                    doubt("a rename's similarity depends on the version of git, or on attributes")
                if score >= _WHOLE // 2:
                    found.append((source, to, score * 100 // _WHOLE))
        pairs: list[tuple[Change, Change, int]] = []
        for pair in sorted(found, key=lambda pair: -pair[2]):
            if any(pair[0] == other[0] or pair[1] == other[1] for other in pairs):
                doubt("a file could have been renamed in more than one way")
            else:
                pairs.append(pair)
        return pairs

    def _has_driver(self, *changes: Change) -> bool:
        return any(self.attributes.changes_diff(change.path) for change in changes)


def is_binary(data: bytes) -> bool:
    return b"\0" in data[:8000]


def _identical(gone: list[Change], new: list[Change]) -> list[tuple[Change, Change, int]]:
    """Each new file takes the first source with its content, or among the first hundred one with its name too."""
    sources: dict[tuple[int, bytes], list[Change]] = {}
    for change in gone:
        assert change.old
        sources.setdefault((stat.S_IFMT(change.old[0]), change.old[1]), []).append(change)
    pairs = []
    for change in new:
        assert change.new
        if candidates := sources.get((stat.S_IFMT(change.new[0]), change.new[1])):
            name = change.path.rpartition(b"/")[2]
            source = next((c for c in candidates[:100] if c.path.rpartition(b"/")[2] == name), candidates[0])
            candidates.remove(source)
            pairs.append((source, change, 100))
    return pairs


def _spans(data: bytes) -> tuple[Counter[int], int]:
    """Bytes by the hash of the span they are in, a span ending at a newline or at 64 bytes; and how many are left over.

    The hash is git's own, since its collisions are part of the percentage that git prints.
    """
    counts: Counter[int] = Counter()
    low = high = length = 0
    for byte in data if is_binary(data) else data.replace(b"\r\n", b"\n"):
        low, high = (((low << 7) ^ (high >> 25)) + byte) & 0xFFFFFFFF, ((high << 7) ^ (low >> 25)) & 0xFFFFFFFF
        length += 1
        if length == 64 or byte == 10:
            counts[((low + high * 0x61) & 0xFFFFFFFF) % 107_927] += length
            low = high = length = 0
    return counts, length
