"""`git diff`."""

from workstead._git import revisions
from workstead._git.call import Call
from workstead._git.changes import Changes
from workstead._git.forms import Arguments, UnsupportedError
from workstead._git.output.style import Style
from workstead._git.pathspec import Pathspec
from workstead._git.repository import Repository
from workstead._git.worktree import Worktree


def diff(call: Call, arguments: Arguments) -> int:
    style = Style(call, arguments, patch_by_default=True)
    names, pathspec = revisions.split_operands(call.repo, arguments)
    changes = _changes(call.repo, names, pathspec, cached="--cached" in arguments)
    if "--quiet" not in arguments:
        style.print(changes)
    return int(bool(changes.all) and ("--quiet" in arguments or "--exit-code" in arguments))


def _changes(repo: Repository, names: list[str], pathspec: Pathspec, *, cached: bool) -> Changes:
    start, dots, end = revisions.ends_of(names[0]) if len(names) == 1 else ("", "", "")
    shas = [revisions.require(repo, name) for name in ([start, end] if dots else names)]
    if dots == "...":
        shas[0] = revisions.merge_base(repo, *(revisions.commit_of(repo, sha) for sha in shas))
    trees = [revisions.tree_of(repo, sha) for sha in shas]
    if len(trees) > 2 - cached:
        raise UnsupportedError("git diff with so many revisions is not supported")
    if len(trees) == 2:
        return Changes.of_trees(repo, trees[0], trees[1], pathspec)
    index = repo.index.files
    old = repo.flat(trees[0]).files if trees else repo.files_of(repo.head) if cached else index
    if cached:
        return Changes.between(repo, old, index, pathspec)
    changed = Worktree(repo, pathspec).changed
    if any(item == old.get(path) is not None for path, item in changed.items()):
        repo.call.doubt("git lists a file that differs only in the index for some forms, and not for others")
    present = {path: item for path, item in (index | changed).items() if item} if changed else index
    return Changes.between(repo, old, present, pathspec, unstored=changed)
