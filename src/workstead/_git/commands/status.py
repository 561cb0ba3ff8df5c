"""`git status` and `git ls-files`."""

from collections.abc import Iterator
from typing import cast

from workstead._git.call import Call
from workstead._git.changes import Change
from workstead._git.forms import Arguments, UnsupportedError
from workstead._git.output.names import quoted, relative
from workstead._git.repository import Repository
from workstead._git.state import State, Tracking, Untracked
from workstead._git.worktree import Worktree

_LABELS = {b"A": b"new file:", b"D": b"deleted:", b"M": b"modified:", b"R": b"renamed:", b"T": b"typechange:"}


def status(call: Call, arguments: Arguments) -> None:
    repo = call.repo
    modes = ["normal", *(value or "all" for name, value in arguments.options if name == "--untracked-files")]
    if not {*modes} <= {"no", "normal", "all"} or "" in arguments.values("--untracked-files"):
        raise UnsupportedError("--untracked-files takes no, normal or all")
    state = State(repo, repo.pathspec(arguments.names), cast(Untracked, modes[-1]))
    if style := arguments.one_of("--short", "--porcelain"):
        if "--branch" in arguments:
            call.print(_branch_line(repo))
        call.print(*_short(state, repo.prefix if style == "--short" else b""))
    else:
        call.print(*long_status(repo, state, lists_untracked=modes[-1] != "no"))


def long_status(
    repo: Repository, state: State, *, lists_untracked: bool = True, if_new: bytes = b"No commits yet"
) -> Iterator[bytes]:
    def shown(path: bytes) -> bytes:
        return quoted(relative(path, repo.prefix))

    def section(title: bytes, hints: list[bytes], lines: list[bytes]) -> list[bytes]:
        return (
            [title, *(b"  (use %s)" % hint for hint in hints), *(b"\t" + line for line in lines), b""] if lines else []
        )

    def described(changes: list[Change]) -> list[bytes]:
        names = (b" -> ".join(map(shown, filter(None, (c.renamed_from, c.path)))) for c in changes)
        return [_LABELS[change.letter].ljust(12) + name for change, name in zip(changes, names, strict=True)]

    if repo.branch:
        yield b"On branch " + repo.branch
    else:
        repo.call.doubt("git names a detached HEAD after how it got there")
        yield b"HEAD detached at " + repo.objects.abbreviate(repo.head or b"")
    if tracking := Tracking.of(repo):
        yield from (*tracking.lines(repo), b"")
    if not repo.head:
        yield from (b"", if_new, b"")
    unstage = b'"git restore --staged <file>..." to unstage' if repo.head else b'"git rm --cached <file>..." to unstage'
    yield from section(b"Changes to be committed:", [unstage], described(state.staged))
    verb = b"add/rm" if any(change.new is None for change in state.unstaged) else b"add"
    hints = [
        b'"git %s <file>..." to update what will be committed' % verb,
        b'"git restore <file>..." to discard changes in working directory',
    ]
    yield from section(b"Changes not staged for commit:", hints, described(state.unstaged))
    hints = [b'"git add <file>..." to include in what will be committed']
    yield from section(b"Untracked files:", hints, [*map(shown, state.untracked)])
    if state.staged:
        yield from [b"Untracked files not listed (use -u option to show untracked files)"] * (not lists_untracked)
    elif state.unstaged:
        yield b'no changes added to commit (use "git add" and/or "git commit -a")'
    elif state.untracked:
        yield b'nothing added to commit but untracked files present (use "git add" to track)'
    elif not repo.head:
        yield b'nothing to commit (create/copy files and use "git add" to track)'
    else:
        yield b"nothing to commit" + (
            b", working tree clean" if lists_untracked else b" (use -u to show untracked files)"
        )


def _short(state: State, prefix: bytes) -> Iterator[bytes]:
    def shown(path: bytes) -> bytes:
        return quoted(relative(path, prefix), for_spaces=True)

    staged, unstaged = ({change.path: change for change in changes} for changes in (state.staged, state.unstaged))
    for path in sorted(staged.keys() | unstaged.keys()):
        letters = b"".join(side[path].letter if path in side else b" " for side in (staged, unstaged))
        source = staged[path].renamed_from if path in staged else None
        yield b"%s %s%s" % (letters, shown(source) + b" -> " if source else b"", shown(path))
    yield from (b"?? " + shown(path) for path in state.untracked)


def _branch_line(repo: Repository) -> bytes:
    if not repo.branch:
        return b"## HEAD (no branch)"
    line = b"## " + b"No commits yet on " * (not repo.head) + repo.branch
    if tracking := Tracking.of(repo):
        counts = [b"%s %d" % pair for pair in ((b"ahead", tracking.ahead), (b"behind", tracking.behind)) if pair[1]]
        line += b"..." + tracking.upstream + (b" [%s]" % b", ".join(counts) if counts else b"")
    return line


def ls_files(call: Call, arguments: Arguments) -> None:
    repo = call.repo
    pathspec = repo.pathspec(arguments.names or ["."])
    kind = arguments.one_of("--cached", "--stage", "--modified", "--deleted")
    paths = sorted(path for path in repo.index.files if path in pathspec) if kind or "--others" not in arguments else []
    if kind in ("--modified", "--deleted"):
        changed = Worktree(repo, pathspec).changed
        paths = [path for path in paths if path in changed and (kind == "--modified" or changed[path] is None)]
    others = []
    if "--others" in arguments:
        others = Worktree(repo, pathspec, untracked=True, ignored="--exclude-standard" not in arguments).untracked
    for path in (*others, *paths):
        name = relative(path, repo.prefix)
        call.write(b"%06o %s 0\t" % repo.index.files[path] if kind == "--stage" and path in repo.index.files else b"")
        call.write(name + b"\0" if "-z" in arguments else quoted(name) + b"\n")
