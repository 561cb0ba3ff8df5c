"""`git branch`."""

from workstead._errors import GitError
from workstead._fs.paths import to_bytes, to_text
from workstead._git import revisions
from workstead._git.call import Call
from workstead._git.forms import Arguments, UnsupportedError
from workstead._git.repository import Repository
from workstead._git.storage import config, refs
from workstead._git.storage.objects import NULL
from workstead._git.storage.refs import HEADS, REMOTES


def branch(call: Call, arguments: Arguments) -> None:
    repo, names = call.repo, arguments.names
    action = arguments.one_of("--show-current", "--all", "--remotes", "--list", "--delete", "-D", "--move")
    if action == "--show-current" and not names:
        call.print(*filter(None, [repo.branch]))
    elif action in (None, "--list", "--all", "--remotes") and not names:
        _list(repo, local=action != "--remotes", remote=action in ("--all", "--remotes"))
    elif action in ("--delete", "-D") and names:
        repo.require_no_hooks()
        for name in names:
            _delete(repo, to_bytes(name), force=action == "-D")
    elif action == "--move" and len(names) in (1, 2):
        repo.require_no_hooks()
        _move(repo, to_bytes(names[0]) if names[1:] else repo.branch or b"", to_bytes(names[-1]))
    elif action is None and len(names) <= 2:
        repo.require_no_hooks()
        create(repo, to_bytes(names[0]), names[1] if names[1:] else to_text(repo.branch or b"HEAD"))
    else:
        raise UnsupportedError("this form of git branch is not supported")


def create(repo: Repository, name: bytes, start: str) -> None:
    require_new(repo, name)
    commit = revisions.commit_of(repo, revisions.require(repo, start))
    repo.refs.set(HEADS + name, commit, b"branch: Created from " + to_bytes(start))
    if (full := revisions.full_name(repo, to_bytes(start))) and full.startswith(REMOTES):
        remote, _, theirs = to_text(refs.short(repo.refs.target(full) or full)).partition("/")
        if not repo.tracks_by_name(remote, f"refs/heads/{theirs}"):
            raise UnsupportedError(f"the remote {remote} is set up in an unusual way")
        track(repo, name, remote, theirs)


def track(repo: Repository, name: bytes, remote: str, theirs: str) -> None:
    repo.configure(f"branch.{to_text(name)}.remote", remote)
    repo.configure(f"branch.{to_text(name)}.merge", f"refs/heads/{theirs}")
    repo.call.report(b"branch '%s' set up to track '%s'." % (name, to_bytes(f"{remote}/{theirs}")))


def require_new(repo: Repository, name: bytes) -> None:
    if not refs.is_valid(HEADS + name) or name in (b"HEAD", b"@") or name.startswith(b"-"):
        raise GitError(f"'{to_text(name)}' is not a valid branch name")
    if repo.refs.get(HEADS + name):
        raise GitError(f"a branch named '{to_text(name)}' already exists")


def _list(repo: Repository, *, local: bool, remote: bool) -> None:
    if local and not repo.branch:
        repo.call.doubt("git names a detached HEAD after how it got there")
    for name in (repo.refs.names(HEADS) if local else []) + (repo.refs.names(REMOTES) if remote else []):
        marker = b"* " if repo.branch and name == HEADS + repo.branch else b"  "
        shown = name.removeprefix(b"refs/") if local and name.startswith(REMOTES) else refs.short(name)
        target = repo.refs.target(name)
        if not repo.refs.get(name):
            raise UnsupportedError(f"the ref {to_text(name)} is broken")
        repo.call.print(marker + shown + (b" -> " + refs.short(target) if target else b""))


def _existing(repo: Repository, name: bytes) -> bytes:
    if not (sha := repo.refs.get(HEADS + name)) or repo.refs.target(HEADS + name):
        raise GitError(f"branch '{to_text(name)}' not found")
    return sha


def _delete(repo: Repository, name: bytes, *, force: bool) -> None:
    sha = _existing(repo, name)
    if name == repo.branch:
        raise GitError(f"cannot delete the branch '{to_text(name)}', which is checked out")
    upstream = repo.upstream(name)
    for into in () if force else (repo.head, (upstream and repo.refs.get(upstream)) or repo.head):
        if not into or sha not in revisions.ancestors(repo, [into]):
            raise GitError(f"the branch '{to_text(name)}' is not fully merged. To delete it anyway, use -D")
    repo.refs.delete(HEADS + name)
    repo.save_config(config.without(repo.config_text, f"branch.{to_text(name)}"))
    repo.call.print(b"Deleted branch %s (was %s)." % (name, repo.objects.abbreviate(sha)))


def _move(repo: Repository, old: bytes, new: bytes) -> None:
    sha, is_current = _existing(repo, old), old == repo.branch
    require_new(repo, new)
    log = repo.git.read(b"logs/" + HEADS + old) or b""
    why = b"Branch: renamed %s to %s" % (HEADS + old, HEADS + new)
    repo.refs.delete(HEADS + old)
    repo.refs.set(HEADS + new, sha, why)
    repo.git.write(b"logs/" + HEADS + new, [log])
    repo.refs.log(HEADS + new, sha, sha, why)
    if is_current:
        repo.refs.log(b"HEAD", sha, NULL, why)
        repo.refs.point(b"HEAD", HEADS + new, why)
    repo.save_config(config.with_section_renamed(repo.config_text, f"branch.{to_text(old)}", f"branch.{to_text(new)}"))
