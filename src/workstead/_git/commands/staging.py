"""`git add` and `git rm`."""

import re

from workstead._errors import GitError
from workstead._fs.paths import to_text
from workstead._git.call import Call
from workstead._git.checkout import require_consistent, write_files
from workstead._git.forms import Arguments, UnsupportedError
from workstead._git.pathspec import Pathspec
from workstead._git.repository import Repository
from workstead._git.wildcards import has_wildcard
from workstead._git.worktree import Worktree

# Names that Windows or macOS would take for `.git`.
_RESERVED = re.compile(rb"(^|[/\\])(\.git|git~1)[. ]*($|[/\\:])", re.IGNORECASE)


def add(call: Call, arguments: Arguments) -> None:
    repo, scope = call.repo, arguments.one_of("--all", "--update")
    repo.require_no_hooks()
    pathspec, force = repo.pathspec(arguments.names), "--force" in arguments
    if not pathspec and not scope:
        raise GitError("nothing specified, nothing added. To add everything, use git add -A")
    worktree = Worktree(repo, pathspec, untracked=scope != "--update", ignored=force and scope != "--update")
    for given, pattern in pathspec.unmatched([*repo.index.files, *worktree.untracked]):
        spot = repo.work.find(pattern.removesuffix(b"/"))
        if spot is None or not spot.node.is_dir or (scope == "--update" and pattern):
            raise GitError(f"pathspec '{given}' did not match any files that are not ignored. Use -f for ignored ones")
    for pattern in () if force else pathspec.patterns:
        _require_not_ignored(repo, pattern)
    stage(repo, worktree)


def stage(repo: Repository, worktree: Worktree) -> None:
    if nested := next((path for path in worktree.untracked if path.endswith(b"/")), None):
        raise UnsupportedError(f"{to_text(nested)} is a repository inside this one")
    for path, item in worktree.changed.items():
        repo.index.set(path, item and worktree.store(path))
    for path in worktree.untracked:
        if _RESERVED.search(path) or (path.lower().endswith(b".gitmodules") and repo.call.exact):
            raise GitError(f"invalid path '{to_text(path)}'")
        repo.index.set(path, worktree.store(path))
    if worktree.changed or worktree.untracked:
        require_consistent(repo)
        repo.index.save()


def _require_not_ignored(repo: Repository, pattern: bytes) -> None:
    """git complains of a path that lies in an ignored directory, even a tracked one."""
    names = pattern.removesuffix(b"/").split(b"/")
    plain = next((count for count, name in enumerate(names) if has_wildcard(name)), len(names))
    for count in range(1, plain + 1) if pattern else ():
        spot = repo.work.find(path := b"/".join(names[:count]))
        if spot and spot.node.is_link and (count < len(names) or pattern.endswith(b"/")):
            raise GitError(f"pathspec '{to_text(pattern)}' is beyond a symbolic link")
        if spot and spot.node.is_dir and repo.ignores.covers(path, True):
            raise GitError(f"{to_text(path)} is ignored by one of your .gitignore files. Use -f to add it")


def rm(call: Call, arguments: Arguments) -> None:
    repo, index = call.repo, call.repo.index
    repo.require_no_hooks()
    if not (pathspec := repo.pathspec(arguments.names)):
        raise GitError("no pathspec was given. Which files should be removed?")
    pathspec = pathspec.against(index.files, call.doubt)
    for given, pattern in zip(pathspec.given, pathspec.patterns, strict=True):
        if "-r" not in arguments and pattern not in index.files and not has_wildcard(pattern):
            raise GitError(f"not removing '{given}' recursively without -r")
    paths = sorted(path for path in index.files if path in pathspec)
    if "--force" not in arguments:
        _require_nothing_lost(repo, paths, pathspec, keeps_files="--cached" in arguments)
    if "--cached" not in arguments:
        write_files(repo, dict.fromkeys(paths))
    for path in paths:
        index.set(path, None)
        call.report(b"rm '%s'" % path)
    index.save()


def _require_nothing_lost(repo: Repository, paths: list[bytes], pathspec: Pathspec, *, keeps_files: bool) -> None:
    head, changed = repo.files_of(repo.head), Worktree(repo, pathspec).changed
    for path in paths:
        is_staged, is_modified = head.get(path) != repo.index.files[path], changed.get(path) is not None
        is_missing = path in changed and not is_modified
        if not is_missing and ((is_staged and is_modified) or (not keeps_files and (is_staged or is_modified))):
            raise GitError(f"{to_text(path)} has changes that are not committed. Use -f to remove it anyway")
