"""A plain folder as one commit, made without writing anything in the workspace."""

import stat

from workstead._errors import GitError
from workstead._fs.paths import to_text
from workstead._fs.volume import Spot
from workstead._git import cache
from workstead._git.artifacts import objects
from workstead._git.artifacts.packs import Draft, unpacked
from workstead._git.artifacts.stored import Stored
from workstead._git.call import Call
from workstead._git.identity import signature
from workstead._git.rules import Ignores
from workstead._git.settings import Settings
from workstead._git.storage import trees
from workstead._git.storage.folder import LARGEST_READ, Folder
from workstead._git.storage.objects import BLOB, COMMIT, TREE, id_of


class Snapshot:
    """The files that no `.gitignore` among them leaves out, byte for byte. A `.git` is left out wherever it is."""

    def __init__(self, call: Call, top: Spot, stored: Stored, draft: Draft) -> None:
        self._call = call
        self._folder = Folder(call.view, top)
        self._stored = stored
        self._draft = draft
        self.files = {path: (trees.git_mode(spot.node.mode), self._blob(spot)) for path, spot in self._walk().items()}
        self.tree = trees.write(self.add, self.files, frozenset())[0]
        settings = Settings(call, None)
        self._people = b"author %s\ncommitter %s\n" % (
            signature(call, settings, "AUTHOR"),
            signature(call, settings, "COMMITTER"),
        )

    def is_in(self, stored: Stored, commit: bytes | None) -> bool:
        return bool(commit and (self.tree, TREE, b"") in objects.links(commit, *unpacked(stored.entry(commit))))

    def commit(self, parent: bytes | None, message: bytes) -> bytes:
        data = b"tree %s\n%s%s\n%s" % (self.tree, b"parent %s\n" % parent if parent else b"", self._people, message)
        objects.links(sha := self.add(COMMIT, data), COMMIT, data)
        return sha

    def add(self, kind: int, data: bytes) -> bytes:
        if not self._has(sha := id_of(kind, len(data), [data])):
            self._draft.add(sha, kind, data)
        return sha

    def _has(self, sha: bytes) -> bool:
        if self._stored.kind(sha):
            self._draft.assumed.add(sha)
        return sha in self._draft.assumed or bool(self._draft.kind(sha))

    def _walk(self) -> dict[bytes, Spot]:
        view, ignores = self._call.view, Ignores(self._rules, b".gitignore", b"")
        found, waiting = {}, [(b"", self._folder.top)]
        while waiting:
            self._call.check_alive()
            prefix, directory = waiting.pop()
            for spot in view.children(directory):
                path, node = prefix + spot.name, spot.node
                if spot.name == b".git" or ignores.covers(path, node.is_dir):
                    continue
                objects.require_safe_name(path, node.mode)
                if node.is_dir:
                    waiting.append((path + b"/", spot))
                elif node.size > LARGEST_READ:
                    limit = f"{LARGEST_READ >> 20} MiB, the most that a file of an artifact may hold"
                    raise GitError(f"{to_text(spot.path)} is over {limit}. Split it, or ignore it")
                elif node.is_file or node.is_link:
                    found[path] = spot
        return found

    def _rules(self, path: bytes) -> bytes | None:
        spot = self._folder.find(path)
        return self._folder.content(spot) if spot and stat.S_ISREG(spot.node.mode) else None

    def _blob(self, spot: Spot) -> bytes:
        self._call.check_alive()
        if objects.lists_submodules(spot.name):
            objects.require_safe_submodules(self._folder.content(spot))
        is_durable = spot.node.is_file and spot.volume is self._call.view.stage
        if is_durable and (known := cache.blob_ids.get(spot.node.content)) and self._stored.kind(known):
            self._draft.assumed.add(known)
            return known
        sha = self.add(BLOB, self._folder.content(spot))
        if is_durable:
            cache.remember_blob_id(spot.node.content, sha)
        return sha
