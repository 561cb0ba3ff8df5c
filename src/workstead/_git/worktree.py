"""The working tree against the index.

A file is compared by content, never by its times: the store already knows when content is the same, and remembers
git's name for it.
"""

import stat
from collections.abc import Iterable
from functools import cached_property

from workstead._fs.paths import to_text
from workstead._fs.volume import Spot
from workstead._git import cache
from workstead._git.attributes import Attributes
from workstead._git.forms import UnsupportedError
from workstead._git.pathspec import Pathspec
from workstead._git.repository import Repository
from workstead._git.storage.objects import BLOB, id_of
from workstead._git.storage.trees import SUBMODULE, Item, directories_of, git_mode
from workstead._store import Node


class Worktree:
    """One walk of the paths in `pathspec`.

    Attributes:
        changed: the tracked paths that differ from the index, with what is there now, or None.
        untracked: sorted, if asked for. A repository inside this one is one entry, which ends in a slash.
    """

    def __init__(self, repo: Repository, pathspec: Pathspec, *, untracked: bool = False, ignored: bool = False) -> None:
        self._repo = repo
        self._pathspec = pathspec
        self._wants_untracked = untracked or ignored
        self._wants_ignored = ignored
        self.tracked_directories = directories_of(repo.index.files)
        self.changed: dict[bytes, Item | None] = {}
        self.untracked: list[bytes] = []
        self._attribute_files = [path for path in repo.index.files if path.endswith(b".gitattributes")]
        self._walk()
        if self.attributes.may_convert_unchanged(set(self._attribute_files)):
            repo.call.doubt("with such attributes, git may take an untouched file for a changed one")
        self.untracked.sort()

    @cached_property
    def attributes(self) -> Attributes:
        return self._repo.attributes()

    def store(self, path: bytes) -> Item:
        """Put a file's present content in the object database."""
        repo, spot = self._repo, self._repo.work.find(path)
        assert spot is not None
        item = item_of(repo, self.attributes, path, spot)
        if spot.node.is_file and self.attributes.converts(path):
            repo.objects.add(BLOB, converted(repo, self.attributes, path, spot))
        else:
            repo.objects.add_known(item[1], BLOB, spot.node.size, _pieces(repo, spot))
        return item

    def _walk(self) -> None:
        repo, index, known = self._repo, self._repo.index.files, cache.blob_ids
        view, limited, missing = repo.call.view, bool(self._pathspec), set(index)
        level = [(b"", repo.work.top)]
        while level:
            repo.call.check_alive()
            below = []
            for (prefix, spot), listing in zip(level, view.listings([spot for _, spot in level]), strict=True):
                if b".git" in listing and prefix and prefix[:-1] not in self.tracked_directories:
                    repo.call.doubt(f"{to_text(prefix)} is a repository inside this one")
                    self.untracked.append(prefix)
                    continue
                if b".gitattributes" in listing:
                    self._attribute_files.append(prefix + b".gitattributes")
                durable = spot.volume is view.stage
                for name, node in listing.items():
                    path = prefix + name
                    if (indexed := index.get(path)) is not None and (not limited or path in self._pathspec):
                        # The common case in one test: a readable file, of the same mode, whose content is known.
                        if (
                            durable
                            and known.get(node.content) == indexed[1]
                            and node.mode & 0o170500 == indexed[0] & 0o170500
                        ):
                            missing.remove(path)
                            continue
                        if self._compare(path, spot, name, node, indexed):
                            missing.remove(path)
                            continue
                    if name == b".git":
                        continue
                    if node.mode >> 12 == 0o04:
                        if self._needs_visit(path):
                            below.append((path + b"/", view.enter(spot, name, node)))
                    elif indexed is None and (node.is_file or node.is_link) and path in self._pathspec:
                        self.untracked += [path] * self._is_wanted(path, False)
            level = below
        self.changed.update((path, None) for path in missing if path in self._pathspec)

    def _compare(self, path: bytes, directory: Spot, name: bytes, node: Node, indexed: Item) -> bool:
        """False if what is there does not stand for the tracked path."""
        if node.is_dir:
            if indexed[0] != SUBMODULE:
                self._repo.call.doubt(f"the tracked file {to_text(path)} has become a directory")
            return indexed[0] == SUBMODULE
        if (item := item_of(self._repo, self.attributes, path, directory.below(name, node))) != indexed:
            self.changed[path] = item
        return True

    def _needs_visit(self, directory: bytes) -> bool:
        if self._pathspec and not self._pathspec.leads_into(directory):
            return False
        return directory in self.tracked_directories or self._is_wanted(directory, True)

    def _is_wanted(self, untracked: bytes, is_directory: bool) -> bool:
        return self._wants_ignored or (self._wants_untracked and not self._repo.ignores.covers(untracked, is_directory))


def item_of(repo: Repository, attributes: Attributes, path: bytes, spot: Spot) -> Item:
    """What `git add` would record."""
    item = _as_it_is(repo, spot)
    if item == repo.index.files.get(path) or not spot.node.is_file or not attributes.converts(path):
        return item
    data = converted(repo, attributes, path, spot)
    return item[0], id_of(BLOB, len(data), [data])


def converted(repo: Repository, attributes: Attributes, path: bytes, spot: Spot) -> bytes:
    data, indexed = repo.work.content(spot), repo.index.files.get(path)
    if not spot.node.is_file or not attributes.converts(path):
        return data
    needs_indexed = indexed and indexed[0] != SUBMODULE and b"\r\n" in data
    return attributes.to_repository(
        path, data, repo.objects.content(indexed[1], BLOB) if indexed and needs_indexed else b""
    )


def _as_it_is(repo: Repository, spot: Spot) -> Item:
    node = spot.node
    if not (node.is_file or node.is_link) or (node.is_file and not node.mode & stat.S_IRUSR):
        raise UnsupportedError(f"{to_text(spot.path)} cannot be read as a file")
    cacheable = node.is_file and spot.volume is repo.call.view.stage
    if not (sha := cacheable and cache.blob_ids.get(node.content)):
        repo.call.check_alive()
        sha = id_of(BLOB, node.size, _pieces(repo, spot))
        if cacheable:
            cache.remember_blob_id(node.content, sha)
    return git_mode(node.mode), sha


def _pieces(repo: Repository, spot: Spot) -> Iterable[bytes]:
    return [repo.call.view.readlink(spot)] if spot.node.is_link else repo.call.view.read(spot)
