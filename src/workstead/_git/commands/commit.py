"""`git commit`."""

import re

from workstead._errors import GitError
from workstead._git.call import Call
from workstead._git.changes import Changes
from workstead._git.commands.staging import stage
from workstead._git.commands.status import long_status
from workstead._git.forms import Arguments, UnsupportedError
from workstead._git.output import diffstat
from workstead._git.output.pretty import Described
from workstead._git.pathspec import Pathspec
from workstead._git.repository import Repository
from workstead._git.state import State
from workstead._git.storage import trees
from workstead._git.storage.objects import COMMIT
from workstead._git.worktree import Worktree


def commit(call: Call, arguments: Arguments) -> int:
    repo, amend = call.repo, "--amend" in arguments
    if arguments.names:
        raise UnsupportedError("git commit with paths is not supported")
    verifying = () if "--no-verify" in arguments else (b"pre-commit", b"commit-msg")
    repo.require_no_hooks(*verifying, b"prepare-commit-msg", b"post-commit", b"post-rewrite", b"pre-auto-gc")
    if amend and (not repo.head or repo.head in repo.shallow):
        raise GitError("there is no whole commit to amend")
    amended = Described(repo, repo.head) if amend and repo.head else None
    parents = amended.parents if amended else [repo.head] if repo.head else []
    message = message_of(arguments, amended)

    files = dict(repo.index.files)
    worktree = Worktree(repo, Pathspec()) if "--all" in arguments else None
    files = {path: item for path, item in (files | (worktree.changed if worktree else {})).items() if item}
    if (
        files == repo.files_of(parents[0] if parents else None)
        and len(parents) < 2
        and "--allow-empty" not in arguments
    ):
        if amend or (worktree and worktree.changed):
            raise GitError("nothing to commit. Use --allow-empty to make an empty commit")
        call.print(*long_status(repo, State(repo, Pathspec()), if_new=b"Initial commit"))
        return 1
    if worktree:
        stage(repo, worktree)

    stored = repo.flat(repo.objects.commit(repo.head).tree).trees if repo.head else frozenset()
    tree, flat = trees.write(repo.objects.add, repo.index.files, stored)
    repo.flat(tree, flat)
    author = amended.author_line if amended else repo.signature("AUTHOR")
    header = [b"tree " + tree, *(b"parent " + sha for sha in parents), b"author " + author]
    sha = repo.objects.add(COMMIT, b"\n".join([*header, b"committer " + repo.signature("COMMITTER"), b"", message]))
    kind = b" (amend)" if amend else b"" if parents else b" (initial)"
    repo.refs.set(b"HEAD", sha, b"commit%s: %s" % (kind, message.partition(b"\n")[0]))
    repo.git.write(b"COMMIT_EDITMSG", [message])
    repo.index.save()
    if not call.quiet:
        _summarise(repo, Described(repo, sha), amended=amend)
    return 0


def message_of(arguments: Arguments, amended: Described | None = None) -> bytes:
    if given := arguments.values("--message"):
        try:
            text = "\n\n".join(given).encode()
        except UnicodeEncodeError:
            raise UnsupportedError("a message that is not UTF-8 is not supported") from None
    elif amended and "--no-edit" in arguments:
        text = amended.message
    else:
        raise GitError("there is no editor here. Give the message with -m")
    text = b"\n".join(line.rstrip(b" \t\r") for line in text.split(b"\n")).strip(b"\n")
    if re.search(rb"\xef\xbf[\xbe\xbf]|\xef\xb7[\x90-\xaf]|[\xf0-\xf4].\xbf[\xbe\xbf]", text):
        raise UnsupportedError("a message with Unicode noncharacters is not supported")
    if all(not line or line.startswith(b"Signed-off-by: ") for line in text.split(b"\n")):
        raise GitError("aborting the commit, since its message is empty")
    return re.sub(rb"\n{3,}", b"\n\n", text) + b"\n"


def _summarise(repo: Repository, made: Described, *, amended: bool) -> None:
    call = repo.call
    where = (repo.branch or b"detached HEAD") + b" (root-commit)" * (not made.parents and not amended)
    call.print(b"[%s %s] %s" % (where, repo.objects.abbreviate(made.sha), made.subject))
    if made.author.who != made.committer.who:
        call.print(b" Author: " + made.author.who)
    if amended:
        call.print(b" Date: " + made.author.date())
    old = repo.objects.commit(made.parents[0]).tree if made.parents else None
    changes = Changes.of_trees(repo, old, made.tree, Pathspec()).with_renames()
    if changes.all and len(made.parents) < 2:
        call.print(diffstat.shortstat(diffstat.counts(changes)), *diffstat.summary(changes))
