"""`git reset`."""

from workstead._errors import GitError
from workstead._fs.paths import to_bytes
from workstead._git import checkout, revisions
from workstead._git.call import Call
from workstead._git.changes import Change
from workstead._git.forms import Arguments, UnsupportedError
from workstead._git.output.pretty import Described
from workstead._git.pathspec import Pathspec
from workstead._git.worktree import Worktree


def reset(call: Call, arguments: Arguments) -> None:
    repo, index = call.repo, call.repo.index
    repo.require_no_hooks()
    mode = arguments.one_of("--soft", "--mixed", "--hard")
    names, pathspec = revisions.split_operands(repo, arguments)
    if len(names) > 1 or (mode and (pathspec or not repo.head)):
        raise UnsupportedError("this form of git reset is not supported")
    target = revisions.commit_of(repo, revisions.require(repo, names[0])) if names else repo.head
    files = repo.files_of(target)
    if mode != "--soft":
        stale = {path for path, _ in files.items() ^ index.files.items() if path in pathspec}
        if mode == "--hard":
            checkout.doubt_odd_modes(repo, files)
            stale |= Worktree(repo, pathspec).changed.keys()
            checkout.write_files(repo, {path: files.get(path) for path in stale}, files)
        for path in stale:
            index.set(path, files.get(path))
        checkout.require_consistent(repo)
        index.save()
    if target and not pathspec:
        if not repo.head:
            raise GitError("there is no commit to reset from")
        repo.refs.point(b"ORIG_HEAD", repo.head)
        repo.refs.set(b"HEAD", target, b"reset: moving to " + to_bytes(names[0] if names else "HEAD"))
    if mode == "--hard" and target:
        call.report(b"HEAD is now at %s %s" % (repo.objects.abbreviate(target), Described(repo, target).subject))
    elif mode != "--soft" and not call.quiet and (changed := Worktree(repo, Pathspec()).changed):
        lines = (Change(path, index.files[path], item).letter + b"\t" + path for path, item in sorted(changed.items()))
        call.print(b"Unstaged changes after reset:", *lines)
