"""`git log`, `git show` and `git rev-parse`."""

import itertools
from collections.abc import Iterable

from workstead._errors import GitError
from workstead._fs.paths import to_bytes, to_text
from workstead._git import revisions
from workstead._git.call import Call
from workstead._git.changes import Changes
from workstead._git.forms import Arguments, UnsupportedError
from workstead._git.output.pretty import Described, Pretty
from workstead._git.output.style import Style
from workstead._git.pathspec import Pathspec
from workstead._git.repository import Repository
from workstead._git.storage import refs
from workstead._git.storage.objects import BLOB, COMMIT


def log(call: Call, arguments: Arguments) -> None:
    commits, pathspec = select(call.repo, arguments)
    _print(call, arguments, commits, pathspec)


def select(repo: Repository, arguments: Arguments) -> tuple[list[bytes], Pathspec]:
    names, pathspec = revisions.split_operands(repo, arguments)
    tips: list[bytes] = []
    excluded: list[bytes] = []
    if "--all" in arguments:
        if names:
            raise UnsupportedError("git log --all with other revisions is not supported")
        tips = [sha for name in (*repo.refs.names(), b"HEAD") if (sha := repo.refs.get(name))]
    elif not names and not repo.head:
        raise GitError(f"your current branch '{to_text(repo.branch or b'')}' does not have any commits yet")
    for name in names or ([] if "--all" in arguments else ["HEAD"]):
        start, dots, end = revisions.ends_of(name)
        if dots == "...":
            raise UnsupportedError("git log with three dots is not supported")
        excluded += [revisions.require(repo, start)] if dots else []
        (excluded if end.startswith("^") else tips).append(revisions.require(repo, end.removeprefix("^")))
    hidden = revisions.ancestors(repo, (revisions.commit_of(repo, sha) for sha in excluded))
    tips = [revisions.commit_of(repo, sha) for sha in tips]
    if hidden and pathspec and any(len(repo.parents(sha)) > 1 for sha in revisions.ancestors(repo, tips) - hidden):
        repo.call.doubt("git simplifies merges in a range differently")
    commits: Iterable[bytes] = revisions.walk(repo, tips, hidden, pathspec, first_parent="--first-parent" in arguments)
    if "--no-merges" in arguments:
        commits = (sha for sha in commits if len(repo.parents(sha)) < 2)
    chosen = list(itertools.islice(commits, arguments.count("--max-count")))
    return chosen[::-1] if "--reverse" in arguments else chosen, pathspec


def show(call: Call, arguments: Arguments) -> None:
    repo = call.repo
    names, pathspec = revisions.split_operands(repo, arguments)
    if len(names) > 1:
        raise UnsupportedError("git show with several revisions is not supported")
    sha = revisions.require(repo, names[0] if names else "HEAD")
    kind, data = repo.objects.raw(sha)
    if kind == BLOB:
        call.write(data)
        return
    if kind != COMMIT:
        call.doubt("an annotated tag's own text is not shown")
    commit = revisions.commit_of(repo, sha)
    if pathspec and next(revisions.walk(repo, [commit], set(repo.parents(commit)), pathspec), None) != commit:
        call.doubt("whether git shows a commit that changes none of the paths depends on its version")
    _print(call, arguments, [commit], pathspec)


def _print(call: Call, arguments: Arguments, commits: list[bytes], pathspec: Pathspec) -> None:
    repo = call.repo
    pretty, style = Pretty(repo, arguments), Style(call, arguments, patch_by_default=arguments.command == "show")
    for number, sha in enumerate(commits):
        commit = Described(repo, sha)
        call.write(b"\n" * (pretty.separated and number > 0) + pretty.text(commit))
        if not style.shows_changes:
            continue
        if len(commit.parents) > 1 and "--first-parent" not in arguments:
            if arguments.command == "show":
                call.doubt("a merge's combined diff is not shown")
            continue
        old = repo.objects.commit(commit.parents[0]).tree if commit.parents else None
        changes = Changes.of_trees(repo, old, commit.tree, pathspec)
        if changes.all and not pretty.is_oneline and not pretty.is_empty:
            call.write(b"---\n" if style.has_stat_and_patch else b"\n")
        style.print(changes)


def rev_parse(call: Call, arguments: Arguments) -> None:
    repo = call.repo
    facts = {
        "--show-toplevel": repo.work.top.path,
        "--show-prefix": repo.prefix,
        "--git-dir": repo.git.top.path if repo.prefix else b".git",
        "--is-inside-work-tree": b"true",
    }
    asked = [facts[name] for name, _ in arguments.options if name in facts]
    style = arguments.one_of("--short", "--abbrev-ref")
    single = style == "--short" or "--verify" in arguments
    unusual = (asked and arguments.operands) or arguments.after_dashes is not None or arguments.options_follow_operands
    if unusual or (single and len(arguments.operands) != 1):
        raise UnsupportedError("this form of git rev-parse is not supported")
    call.print(*asked)
    for name in arguments.operands:
        sha, length = revisions.require(repo, name), arguments.count("--short")
        if style == "--abbrev-ref":
            if not (full := revisions.full_name(repo, to_bytes(name))):
                raise UnsupportedError("--abbrev-ref of anything but a ref is not supported")
            revisions.full_name(repo, shortened := refs.short(repo.refs.target(full) or full))
            call.print(shortened)
        else:
            call.print(repo.objects.abbreviate(sha, length if length is None else max(length, 4)) if style else sha)
