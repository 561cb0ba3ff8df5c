"""`ws.artifacts`."""

import builtins
import errno
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from workstead._errors import GitError, InvalidArgumentError, file_error
from workstead._fs.ledger import name_some
from workstead._fs.paths import to_bytes, to_text
from workstead._git import cli, revisions
from workstead._git.api import Git, Path, author_variables, explained
from workstead._git.artifacts.clerk import Clerk, described, project_of
from workstead._git.artifacts.connection import WITHOUT_HISTORY, is_hidden
from workstead._git.artifacts.project import Artifact
from workstead._git.artifacts.snapshot import Snapshot
from workstead._git.artifacts.stored import Stored
from workstead._git.artifacts.survey import clone_around, left_out
from workstead._git.call import Call
from workstead._git.callers import Caller
from workstead._git.commands import commit as commit_command
from workstead._git.commands.staging import stage
from workstead._git.forms import Arguments, UnsupportedError
from workstead._git.pathspec import Pathspec
from workstead._git.repository import Repository
from workstead._git.storage import refs
from workstead._git.storage.refs import HEADS
from workstead._git.storage.trees import EMPTY_TREE
from workstead._git.worktree import Worktree


@dataclass(frozen=True)
class Pushed:
    branch: str
    commit: str
    changed: bool  # False if the branch was there already
    left_out: list[str]  # ignored files, empty directories and submodules; a directory ends in a slash


def omissions(pushed: Pushed) -> str | None:
    if not pushed.left_out:
        return None
    return f"Left out (ignored, empty or a nested repository): {name_some([*map(to_bytes, pushed.left_out)])}"


class Artifacts:
    """Named git repositories that belong to the workspace's project, and outlive its workspaces.

    ws.artifacts.create("site")
    ws.artifacts.push("site", "dist")
    other.artifacts.clone("site", "public")
    """

    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._git = Git(caller)

    def create(self, name: str) -> Artifact:
        """Make an empty one. A name that is taken is refused."""
        Clerk(self._call(), name).create()
        return self.get(name)

    def get(self, name: str) -> Artifact:
        return project_of(self._call()).get(name)

    def list(self, *, deleted: bool = False) -> builtins.list[Artifact]:
        """By name. With `deleted`, those that can be restored instead, in the order of their deletion."""
        project = project_of(self._call())
        with project.explaining(""):
            return project.listing(deleted=deleted)

    def delete(self, name: str) -> None:
        """`restore` brings it back, until `gc` has taken it."""
        Clerk(self._call(), name).delete()

    def restore(self, name: str, commit: str | None = None) -> Artifact:
        """Bring back a deleted artifact, or with a `commit` from `replaced`, the branch that a forced push took."""
        Clerk(self._call(), name).restore(commit)
        return self.get(name)

    def clone(self, name: str, path: Path | None = None, *, branch: str | None = None) -> str:
        """Make a repository whose `origin` is the artifact, in one step, and return its directory."""
        return self._git.clone(self._url(name, "clone"), name if path is None else path, branch=branch)

    def pull(self, name: str, path: Path = ".") -> str:
        """Fast-forward a clone's branch to the artifact's of the same name, and return the commit."""
        url = self._url(name, "fetch")
        if not _is_repository(call := self._call(path)):
            raise GitError(f"{os.fspath(path)} is not the top of a git repository. Clone the artifact instead")
        with explained(), cli.session(call, Arguments(["pull"])):
            branch = call.repo.branch
        # An agent wrote it, and a URL among git's arguments would pass for one that the application named.
        if branch and not refs.is_valid(HEADS + branch):
            raise GitError(f"HEAD is on {to_text(branch)!r:.120}, which cannot name a branch. Check one out first")
        self._git.pull(url, to_text(branch or b""), repo=path)
        return self._git.rev_parse(repo=path)

    def push(
        self,
        name: str,
        path: Path = ".",
        *,
        message: str | None = None,
        branch: str | None = None,
        author: tuple[str, str] | None = None,
        force: bool = False,
        history: bool = True,
    ) -> Pushed:
        """Push a folder. A plain one becomes one commit on the artifact's branch, and is left untouched.

        A git repository commits its outstanding changes, and pushes its branch to the one of the same name. Unless
        forced, that must be a fast-forward. Without `history`, it counts as a plain folder.
        """
        if branch is not None and not _is_branch_name(branch):
            raise InvalidArgumentError(f"{branch!r:.120} cannot name a branch. Give a short name, such as 'main'.")
        if message is not None and not (isinstance(message, str) and "\0" not in message):
            raise InvalidArgumentError("A message is text, with no NUL character.")
        call = self._call(path, author_variables(author))
        clerk, target = Clerk(call, name), None if branch is None else HEADS + to_bytes(branch)
        message = f"Push from {call.view.scratch.folder.name}" if message is None else message
        arguments = Arguments(["commit", "--quiet", f"--message={message}"])
        with clerk.recording("push") as done:
            clerk.require_writable()
            artifact = clerk.project.get(name)
            if not (history and _is_repository(call)):
                if history and not (branch or force) and (top := clone_around(call, clerk.url)):
                    raise GitError(
                        f"{to_text(call.cwd)} is only a part of a clone of {name}, and would replace all its files. "
                        f"Push {top} instead. To push this part alone, name a branch or force it"
                    )
                pushed, detail = _push_files(call, clerk, target, commit_command.message_of(arguments), force=force)
                done(detail)
                return pushed
            with (
                _with_a_way_on(),
                self._caller.writing("git", "commit") as view,
                cli.session(later := call.continued(view), arguments),
            ):
                pushed = _prepare(later.repo, artifact, target, arguments, force=force)
        for notice in call.notices:
            self._caller.notice(notice)
        self._git.push(clerk.url, f"{pushed.commit}:refs/heads/{pushed.branch}", repo=path, force=force)
        if branch is None and artifact.commit and pushed.branch != artifact.branch:
            self._caller.notice(
                f"This went to the branch {pushed.branch}, but a clone of {name} gets {artifact.branch} "
                "unless it names another."
            )
        return pushed

    def _call(self, path: Path = "/workspace", env: Mapping[str, str] | None = None) -> Call:
        view = self._caller.reading()
        if not (spot := view.locate(path)).node.is_dir:
            raise file_error(errno.ENOTDIR, spot.given, "an artifact holds a folder")
        return self._caller.call(view, spot.path, env or {})

    def _url(self, name: str, verb: str) -> str:
        with (clerk := Clerk(self._call(), name)).recording(verb):
            clerk.project.require_present(name)
        return clerk.url


def _is_branch_name(name: object) -> bool:
    return isinstance(name, str) and not name.startswith(("-", "refs/")) and refs.is_valid(HEADS + to_bytes(name))


@contextmanager
def _with_a_way_on() -> Iterator[None]:
    """The usual advice, to use real git, would not do: that cannot reach an artifact."""
    try:
        yield
    except UnsupportedError as error:
        raise GitError(
            f"{error}. Settle that with git in the container, then push again. Or {WITHOUT_HISTORY}"
        ) from None


def _is_repository(call: Call) -> bool:
    return call.view.child(call.view.locate(call.cwd), b".git").found is not None


def _push_files(call: Call, clerk: Clerk, ref: bytes | None, message: bytes, *, force: bool) -> tuple[Pushed, str]:
    with clerk.project.open(clerk.name) as seen, clerk.drafting() as draft:
        snapshot = Snapshot(call, call.view.locate(call.cwd), seen, draft)
        if snapshot.tree == EMPTY_TREE and not force:
            raise GitError(f"{to_text(call.cwd)} has no files to push, or all are ignored. Force it to push nothing")
        ref, missing = ref or seen.head, left_out(call, snapshot.files)
        old = new = seen.refs.get(ref)

        def add_commit(now: Stored) -> tuple[bytes | None, bytes | None]:
            """The parent is chosen under the lock, so no commit is ever displaced."""
            if snapshot.is_in(now, tip := now.refs.get(ref)):
                return tip, tip
            commit = snapshot.commit(tip or now.refs.get(now.head), message)
            clerk.save(now, draft, now.refs | {ref: commit})
            return tip, commit

        if not snapshot.is_in(seen, old):
            old, new = clerk.saving(draft, add_commit)
        if new == old:
            seen.settle()
    pushed = Pushed(to_text(refs.short(ref)), to_text(new or b""), new != old, missing)
    return pushed, described(ref, old, new) if pushed.changed else "unchanged"


def _prepare(repo: Repository, artifact: Artifact, ref: bytes | None, arguments: Arguments, *, force: bool) -> Pushed:
    """Commit what is outstanding, but only if the push can succeed: without that commit, a pull can fast-forward."""
    if not (branch := to_text(refs.short(ref) if ref else repo.branch or b"")):
        raise GitError("no branch is checked out. Say which branch of the artifact to push to")
    repo.require_no_hooks(b"pre-push")
    theirs = artifact.branches.get(branch)
    if theirs and not force and theirs.encode() not in revisions.ancestors(repo, filter(None, [repo.head])):
        raise GitError(
            f"{artifact.url} has commits on {branch} that this repository lacks, so the push is not a fast-forward. "
            "Pull first, or push to another branch, or force it to replace them"
        )
    worktree = Worktree(repo, Pathspec(), untracked=True)
    # A hidden file only looks deleted.
    worktree.changed = {path: item for path, item in worktree.changed.items() if not is_hidden(repo, path)}
    stage(repo, worktree)
    if repo.index.files != repo.files_of(repo.head):
        commit_command.commit(repo.call, arguments)
    if not repo.head:
        raise GitError(f"{to_text(repo.work.top.path)} has no commits and no files to push")
    return Pushed(branch, repo.head.decode(), repo.head.decode() != theirs, left_out(repo.call, repo.index.files))
