"""How the index and the working tree stand against HEAD, and the branch against its upstream."""

from typing import Literal, NamedTuple

from workstead._git import revisions
from workstead._git.changes import Change, Changes
from workstead._git.output.names import plural
from workstead._git.pathspec import Pathspec
from workstead._git.repository import Repository
from workstead._git.storage import refs
from workstead._git.worktree import Worktree

Untracked = Literal["no", "normal", "all"]


class State:
    def __init__(self, repo: Repository, pathspec: Pathspec, untracked: Untracked = "normal") -> None:
        index = repo.index.files
        worktree = Worktree(repo, pathspec, untracked=untracked != "no")
        self.staged = Changes.between(repo, repo.files_of(repo.head), index, pathspec).with_renames().all
        self.unstaged = [Change(path, index[path], item) for path, item in sorted(worktree.changed.items())]
        self.untracked = worktree.untracked
        if untracked == "normal":
            self.untracked = sorted({_topmost(path, worktree.tracked_directories) for path in worktree.untracked})
            if pathspec and self.untracked != worktree.untracked:
                repo.call.doubt("untracked directories are shown whole, whatever the paths")


def _topmost(path: bytes, tracked_directories: set[bytes]) -> bytes:
    """A directory with nothing tracked in it stands for all that it holds."""
    shown, folder = path, path.rstrip(b"/")
    while (folder := folder.rpartition(b"/")[0]) not in tracked_directories:
        shown = folder + b"/"
    return shown


class Tracking(NamedTuple):
    upstream: bytes
    ahead: int
    behind: int

    @classmethod
    def of(cls, repo: Repository) -> "Tracking | None":
        if not repo.branch or not (upstream := repo.upstream(repo.branch)):
            return None
        if not (head := repo.head) or not (theirs := repo.refs.get(upstream)):
            repo.call.doubt("the branch or its upstream does not exist")
            return None
        revisions.full_name(repo, refs.short(upstream))  # for its doubt, if the short name is ambiguous
        return cls(refs.short(upstream), *revisions.ahead_and_behind(repo, head, theirs))

    def lines(self, repo: Repository) -> list[bytes]:
        upstream, ahead, behind = self
        if ahead and behind:
            repo.call.doubt("what git advises for a diverged branch depends on its version")
            return [
                b"Your branch and '%s' have diverged," % upstream,
                b"and have %d and %d different commits each, respectively." % (ahead, behind),
            ]
        if ahead:
            return [
                b"Your branch is ahead of '%s' by %s." % (upstream, plural(ahead, b"commit")),
                b'  (use "git push" to publish your local commits)',
            ]
        if behind:
            return [
                b"Your branch is behind '%s' by %s, and can be fast-forwarded." % (upstream, plural(behind, b"commit")),
                b'  (use "git pull" to update your local branch)',
            ]
        return [b"Your branch is up to date with '%s'." % upstream]
