"""`git switch`, `git restore`, and `git checkout`, which is either."""

import re

from workstead._errors import GitError
from workstead._fs.paths import to_bytes, to_text
from workstead._git import checkout as files
from workstead._git import revisions
from workstead._git.attributes import Attributes
from workstead._git.call import Call
from workstead._git.changes import Changes
from workstead._git.commands import branch
from workstead._git.forms import Arguments, UnsupportedError
from workstead._git.output.names import plural, quoted
from workstead._git.output.pretty import Described
from workstead._git.pathspec import Pathspec
from workstead._git.repository import Repository
from workstead._git.state import Tracking
from workstead._git.storage.refs import HEADS, REMOTES
from workstead._git.storage.trees import Item, Listing
from workstead._git.worktree import Worktree, item_of


def switch(call: Call, arguments: Arguments) -> None:
    _switch(call.repo, arguments.names, arguments.value("--create"), may_detach=False, merges=bool(arguments.names))


def checkout(call: Call, arguments: Arguments) -> None:
    repo, operands, new = call.repo, arguments.operands, arguments.value("-b")
    first = operands[0] if operands else ""
    names_commit = first == "-" or bool(first and (revisions.resolve(repo, first) or _guess(repo, to_bytes(first))))
    if new is not None or (names_commit and len(operands) == 1 and not arguments.after_dashes):
        if arguments.after_dashes or (
            first and arguments.after_dashes is None and repo.work.find(repo.prefix + _plain(first))
        ):
            raise UnsupportedError("a name that is both a revision and a path is not supported")
        # git looks at no file for exactly `checkout -b NAME`.
        merges = new is None or arguments.words != ["-b", new]
        if operands != ["HEAD"] or new is not None:
            _switch(repo, operands, new, may_detach=True, merges=merges)
        else:
            call.doubt("git lists the local changes")
        return
    source = first if names_commit or (first and arguments.after_dashes is not None) else None
    if arguments.after_dashes is not None and len(operands) > 1:
        raise GitError("only one revision may come before --")
    tree = revisions.tree_of(repo, revisions.require(repo, source)) if source else None
    pathspec = repo.pathspec(arguments.names[bool(source) :])
    count = _restore(repo, tree, pathspec, index=bool(tree), worktree=True, removes=False)
    if arguments.after_dashes is None:
        call.remark(
            b"Updated %s from %s" % (plural(count, b"path"), repo.objects.abbreviate(tree) if tree else b"the index")
        )


def restore(call: Call, arguments: Arguments) -> None:
    repo, staged = call.repo, "--staged" in arguments
    source = arguments.value("--source") or ("HEAD" if staged else None)
    tree = revisions.tree_of(repo, revisions.require(repo, source)) if source else None
    worktree = "--worktree" in arguments or not staged
    _restore(repo, tree, repo.pathspec(arguments.names), index=staged, worktree=worktree, removes=True)


def _restore(
    repo: Repository, tree: bytes | None, pathspec: Pathspec, *, index: bool, worktree: bool, removes: bool
) -> int:
    """Returns how many files it wrote. With `removes`, a tracked path that the source lacks is removed."""
    if not pathspec:
        raise GitError("you must say which paths to restore")
    repo.require_no_hooks(b"post-checkout")
    source: Listing = repo.flat(tree).files if tree else repo.index.files
    known = source.keys() | repo.index.files.keys() if removes else source.keys()
    pathspec = pathspec.against(known, repo.call.doubt)
    wanted = {path: source.get(path) for path in known if path in pathspec}
    attributes = repo.attributes()
    stale = {path: item for path, item in wanted.items() if worktree and _needs_writing(repo, attributes, path, item)}
    files.doubt_odd_modes(repo, wanted if worktree else ())
    files.write_files(repo, stale, source)
    if index:
        for path, item in wanted.items():
            repo.index.set(path, item)
        files.require_consistent(repo)
        repo.index.save()
    return len(stale)


def _needs_writing(repo: Repository, attributes: Attributes, path: bytes, item: Item | None) -> bool:
    spot = repo.work.find(path)
    return (
        item != repo.index.files.get(path)
        or not spot
        or spot.node.is_dir
        or item_of(repo, attributes, path, spot) != item
    )


def _switch(repo: Repository, names: list[str], new: str | None, *, may_detach: bool, merges: bool) -> None:
    if len(names) > 1 or (not names and new is None):
        raise UnsupportedError("this form of switching is not supported")
    repo.require_no_hooks(b"post-checkout")
    given = _previous(repo) if names == ["-"] else names[0] if names else "HEAD"
    name: bytes | None = to_bytes(given if new is None else new)
    assert name is not None
    if new is not None:
        branch.require_new(repo, name)
        if repo.upstream(name):
            repo.call.doubt("a branch that does not exist has an upstream")
    elif not repo.refs.get(HEADS + name):
        if names != ["-"] and not revisions.resolve(repo, given) and (guessed := _guess(repo, name)):
            new, given = given, to_text(guessed)
        elif may_detach and given not in ("HEAD", "@"):
            repo.call.doubt("git's advice on a detached HEAD is not shown")
            name = None
        else:
            raise GitError(f"'{given}' is not a branch")
    if name and new is not None and not names and not repo.head:
        repo.refs.point(b"HEAD", HEADS + name)
        repo.call.remark(b"Switched to a new branch '%s'" % name)
        return
    _move_head(repo, name, given, is_new=new is not None, merges=merges)


def _move_head(repo: Repository, name: bytes | None, given: str, *, is_new: bool, merges: bool) -> None:
    call, was = repo.call, repo.branch
    target = revisions.commit_of(repo, revisions.require(repo, given))
    if not was:
        call.doubt("what git says on leaving a detached HEAD is not shown")
    if merges:
        files.switch(repo, repo.files_of(repo.head), repo.files_of(target))
        changed = Worktree(repo, Pathspec()).changed
        present = {path: item for path, item in (repo.index.files | changed).items() if item}
        if any(item == repo.files_of(target).get(path) is not None for path, item in changed.items()):
            call.doubt("git also lists a file that differs only in the index")
        for change in Changes.between(repo, repo.files_of(target), present, Pathspec()).all:
            call.report(b"%s\t%s" % (change.letter, quoted(change.path)))
    if name and is_new:
        branch.create(repo, name, given)
    why = b"checkout: moving from %s to %s" % (was or repo.head or b"", name or to_bytes(given))
    repo.refs.point(b"HEAD", HEADS + name if name else target, why)
    if not name:
        call.remark(b"HEAD is now at %s %s" % (repo.objects.abbreviate(target), Described(repo, target).subject))
    elif is_new:
        call.remark(b"Switched to a new branch '%s'" % name)
    else:
        call.remark(b"%s '%s'" % (b"Already on" if name == was else b"Switched to branch", name))
        for line in tracking.lines(repo) if (tracking := Tracking.of(repo)) else ():
            call.report(line)


def _guess(repo: Repository, name: bytes) -> bytes | None:
    """The one remote branch of that name."""
    found = [ref for ref in repo.refs.names(REMOTES) if ref.removeprefix(REMOTES).partition(b"/")[2] == name]
    return found[0] if len(found) == 1 else None


def _previous(repo: Repository) -> str:
    moves = re.findall(rb"\tcheckout: moving from (\S+) to ", repo.git.read(b"logs/HEAD") or b"")
    if not moves:
        raise GitError("there is no previous branch")
    return to_text(moves[-1])


def _plain(name: str) -> bytes:
    return b"/".join(part for part in to_bytes(name).split(b"/") if part not in (b"", b".", b".."))
