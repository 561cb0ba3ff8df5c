"""A repository with a working tree."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Literal

from workstead._errors import GitError
from workstead._fs.paths import TREES, to_bytes, to_text
from workstead._fs.volume import Spot
from workstead._git import cache
from workstead._git.attributes import Attributes
from workstead._git.call import Call
from workstead._git.forms import UnsupportedError
from workstead._git.identity import signature
from workstead._git.pathspec import Pathspec
from workstead._git.rules import Ignores
from workstead._git.settings import USER_FOLDER, Settings, user_file
from workstead._git.storage import config, trees
from workstead._git.storage.folder import Folder
from workstead._git.storage.index import Index
from workstead._git.storage.objects import Objects
from workstead._git.storage.refs import HEADS, REMOTES, Refs
from workstead._git.storage.trees import SUBMODULE, Flat, Listing
from workstead._git.text import encoded

_OTHER_LAYOUTS = (b"commondir", b"objects/info/alternates", b"info/grafts", b"worktrees")
_IN_PROGRESS = (
    *(b"MERGE_HEAD", b"MERGE_MSG", b"SQUASH_MSG", b"CHERRY_PICK_HEAD", b"REVERT_HEAD", b"BISECT_LOG"),
    *(b"rebase-merge", b"rebase-apply", b"sequencer", b"index.lock"),
)


class Repository:
    def __init__(self, call: Call, top: Spot, git: Spot) -> None:
        self.call = call
        self.work = Folder(call.view, top)
        self.git = Folder(call.view, git)
        self.prefix = (call.cwd + b"/")[len(top.path) + 1 :]  # of the working directory: empty, or ending in a slash
        self.objects = Objects(self.git, call.check_alive)
        self.refs = Refs(self.git, lambda: self.signature("COMMITTER"))

    @classmethod
    def discover(cls, call: Call) -> "Repository":
        path = call.cwd
        while True:
            top = call.view.locate(path)
            if (git := call.view.child(top, b".git")).found is not None:
                break
            if call.view.child(top, b"HEAD").found and call.view.child(top, b"objects").found:
                raise UnsupportedError("this is a bare repository, or the inside of .git")
            if path in TREES:
                raise GitError("not a git repository (or any of the parent directories): .git")
            path = path.rpartition(b"/")[0]
        if not git.node.is_dir:
            raise UnsupportedError("this is a submodule or a linked worktree")
        repo = cls(call, top, git)
        if not all(map(repo.git.find, (b"HEAD", b"objects", b"refs"))) or not (repo.branch or repo.head):
            raise UnsupportedError(".git is not a whole repository")
        if any(map(repo.git.find, _OTHER_LAYOUTS)) or repo.refs.names(b"refs/replace/"):
            raise UnsupportedError("this repository has alternates, grafts, replacements or linked worktrees")
        repo.settings.require_understood()
        return repo

    @cached_property
    def settings(self) -> Settings:
        return Settings(self.call, self.git.read(b"config"))

    @cached_property
    def index(self) -> Index:
        if name := next(filter(self.git.find, _IN_PROGRESS), None):
            raise UnsupportedError(f"another git operation is in progress ({name.decode()})")
        index = Index(self.git)
        if b".gitmodules" in index.files or SUBMODULE in {mode for mode, _ in index.files.values()}:
            self.call.doubt("submodules are taken to be unchanged")
        return index

    @cached_property
    def ignores(self) -> Ignores:
        return Ignores(self.work.read, b".gitignore", self._rules_elsewhere(b"ignore", b"info/exclude"))

    def attributes(self, incoming: Listing | None = None) -> Attributes:
        """From the working tree, else the index. For a checkout, from the tree that is `incoming` first."""

        def read(path: bytes) -> bytes | None:
            stored = [
                self.objects.raw(item[1])[1]
                for files in (incoming or {}, self.index.files)
                if (item := files.get(path))
            ]
            present = self.work.read(path)
            if incoming is not None and len({*stored, present} - {None}) > 1:
                self.call.doubt("attributes change along with the files")
            return stored[0] if stored and (present is None or path in (incoming or ())) else present

        return Attributes(self.call, self.settings, read, self._rules_elsewhere(b"attributes", b"info/attributes"))

    def _rules_elsewhere(self, users: bytes, own: bytes) -> bytes:
        """The user's, and then the repository's own."""
        return encoded(user_file(self.call, USER_FOLDER + users)) + b"\n" + (self.git.read(own) or b"")

    @cached_property
    def shallow(self) -> set[bytes]:
        return set((self.git.read(b"shallow") or b"").split())

    @property
    def head(self) -> bytes | None:
        """None before the first commit."""
        return self.refs.get(b"HEAD")

    @property
    def branch(self) -> bytes | None:
        """The short name of the branch that HEAD is on. None if it is detached."""
        target = self.refs.target(b"HEAD")
        return target.removeprefix(HEADS) if target and target.startswith(HEADS) else None

    def upstream(self, branch: bytes) -> bytes | None:
        remote, merge = (self.settings.get(f"branch.{to_text(branch)}.{key}") for key in ("remote", "merge"))
        if not remote or not merge:
            return None
        if not merge.startswith("refs/heads/") or not self.tracks_by_name(remote, merge):
            raise UnsupportedError(f"the upstream of {to_text(branch)} is set up in an unusual way")
        return REMOTES + to_bytes(f"{remote}/{merge.removeprefix('refs/heads/')}")

    def tracks_by_name(self, remote: str, ref: str = "refs/heads/*") -> bool:
        """Whether the remote's branches, or this one, are fetched to the usual place."""
        usual = [
            [f"+{name}:refs/remotes/{remote}/{name.removeprefix('refs/heads/')}"] for name in ("refs/heads/*", ref)
        ]
        return [value for key, value in self.settings.in_order if key == f"remote.{remote}.fetch"] in usual

    def parents(self, commit: bytes) -> list[bytes]:
        return [] if commit in self.shallow else list(self.objects.commit(commit).parents)

    def flat(self, tree: bytes, known: Flat | None = None) -> Flat:
        # By repository too, since nothing checks that a loose object has the content that its name promises.
        key = (self.call.view.scratch.folder, self.git.top.node.ino, tree)
        return cache.remembered(key, lambda: known or trees.flatten(self.objects, tree))

    def files_of(self, commit: bytes | None) -> Listing:
        return self.flat(self.objects.commit(commit).tree).files if commit else {}

    def pathspec(self, given: Sequence[str]) -> Pathspec:
        return Pathspec(given, self.work.top.path, self.call.cwd)

    def signature(self, role: Literal["AUTHOR", "COMMITTER"]) -> bytes:
        return signature(self.call, self.settings, role)

    def configure(self, key: str, value: str) -> None:
        self.save_config(config.with_value(self.config_text, key, value))

    @property
    def config_text(self) -> str:
        return to_text(self.git.read(b"config") or b"")

    def save_config(self, text: str) -> None:
        self.git.write(b"config", [encoded(text)])
        self.__dict__.pop("settings", None)

    def require_no_hooks(self, *names: bytes) -> None:
        """Hooks are programs, which only the container can run. Some run on any change to the index or to a ref."""
        folder = self.settings.get("core.hookspath") or ".git/hooks"
        view = self.call.view.starting_at(self.work.top.path)
        for name in (*names, b"post-index-change", b"reference-transaction"):
            with suppress(FileNotFoundError, NotADirectoryError):
                if folder != "/dev/null" and (folder[0] == "~" or view.locate(f"{folder}/{name.decode()}").found):
                    raise UnsupportedError(f"this repository has a {name.decode()} hook")
