"""`git clone`, `git fetch`, `git pull` and `git push`. None is ever speculative, so they need not sound like git."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from workstead._errors import GitError
from workstead._fs.paths import SCRATCH, is_within, to_bytes, to_text
from workstead._fs.view import View
from workstead._fs.volume import Spot
from workstead._git import checkout, revisions
from workstead._git.call import Call
from workstead._git.commands import branch, setup
from workstead._git.forms import Arguments, UnsupportedError
from workstead._git.repository import Repository
from workstead._git.storage import refs
from workstead._git.storage.refs import HEADS, REMOTES, TAGS
from workstead._git.transport import Remote, connect, remote_key, split_credentials

_Update = tuple[bytes | None, bytes | None, bool]  # our ref, its object, and whether it is forced


def clone(call: Call, arguments: Arguments) -> None:
    if len(arguments.names) not in (1, 2) or arguments.count("--depth") == 0:
        raise GitError("git clone takes a URL, perhaps a directory, and a positive depth")
    connection, depth = connect(call, arguments.names[0]), arguments.count("--depth")
    path = arguments.names[1] if arguments.names[1:] else directory_for(connection.url)
    view = call.view.starting_at(call.cwd)
    if (spot := view.locate(path, make_parents=True)).found and (not spot.node.is_dir or view.children(spot)):
        raise GitError(f"destination path '{path}' already exists and is not an empty directory")
    theirs, default = connection.list()
    wanted = to_bytes(arguments.value("--branch") or "")
    chosen = next((name for name in (HEADS + wanted, TAGS + wanted) if name in theirs), None) if wanted else default
    if wanted and not chosen:
        raise GitError(f"remote branch {to_text(wanted)} not found")
    is_branch = not chosen or chosen.startswith(HEADS)
    repo = setup.new_repository(call, path, to_text(refs.short(chosen)) if chosen and is_branch else None)
    with _cleared_on_failure(view, spot):
        url = setup.stored_url(repo, "origin", arguments.names[0])
        setup.add_remote(repo, "origin", url, to_text(refs.short(chosen)) if depth and chosen and is_branch else "*")
        _download(repo, connection, "origin", {n: sha for n, sha in theirs.items() if not depth or n == chosen}, depth)
        if not chosen or chosen not in theirs:
            call.remark(b"warning: You appear to have cloned an empty repository.")
            return
        commit = revisions.commit_of(repo, theirs[chosen])
        checkout.switch(repo, {}, repo.files_of(commit))
        if default and repo.refs.get(REMOTES + b"origin/" + refs.short(default)):
            repo.refs.point(REMOTES + b"origin/HEAD", REMOTES + b"origin/" + refs.short(default))
        call.quiet = True
        if is_branch:
            repo.refs.set(b"HEAD", commit, b"clone: from " + to_bytes(connection.url))
            branch.track(repo, refs.short(chosen), "origin", to_text(refs.short(chosen)))
        else:
            repo.refs.point(b"HEAD", commit, b"clone: from " + to_bytes(connection.url))


@contextmanager
def _cleared_on_failure(view: View, destination: Spot) -> Iterator[None]:
    """No rollback reaches /tmp, and half a clone there would stand in the next one's way."""
    try:
        yield
    except BaseException:
        if is_within(destination.path, SCRATCH):
            with suppress(OSError):
                made = view.locate(destination.path)
                for spot in view.children(made) if destination.found else [made]:
                    view.unlink(spot)
        raise


def directory_for(url: str) -> str:
    return url.rstrip("/").removesuffix("/.git").rpartition("/")[2].removesuffix(".git") or "repository"


def fetch(call: Call, arguments: Arguments) -> None:
    _fetch(call.repo, arguments.names, prune="--prune" in arguments)


def pull(call: Call, arguments: Arguments) -> None:
    repo = call.repo
    repo.require_no_hooks(b"post-merge")
    if not repo.branch or len(arguments.names) > 2:
        raise GitError("git pull needs a branch to be checked out, and takes one remote branch")
    merge = (repo.settings.get(f"branch.{to_text(repo.branch)}.merge") or "").removeprefix("refs/heads/")
    if not (name := arguments.names[1] if arguments.names[1:] else merge):
        raise GitError("this branch has no upstream. Say which to pull: git pull REMOTE BRANCH")
    remote = arguments.names[0] if arguments.names else _default_remote(repo)
    theirs = _fetch(repo, [remote, name], prune=False)[HEADS + to_bytes(name)]
    branch_name = repo.branch
    call.afterwards = lambda later: _fast_forward(later, branch_name, theirs)


def _fast_forward(call: Call, branch_name: bytes, theirs: bytes) -> None:
    repo = call.repo
    if repo.branch != branch_name:
        raise GitError("another branch was checked out during the fetch. Pull again")
    ours = repo.head
    if ours and theirs in revisions.ancestors(repo, [ours]):
        call.report(b"Already up to date.")
        return
    if ours and ours not in revisions.ancestors(repo, [theirs]):
        raise UnsupportedError(
            "the branches have diverged, and only a fast-forward is supported. They are fetched, so merge them"
        )
    checkout.switch(repo, repo.files_of(ours), repo.files_of(theirs))
    if ours:
        repo.refs.point(b"ORIG_HEAD", ours)
    repo.refs.set(b"HEAD", theirs, b"pull: Fast-forward")
    call.report(b"Fast-forward to " + repo.objects.abbreviate(theirs))


def push(call: Call, arguments: Arguments) -> None:
    repo, names = call.repo, arguments.names
    repo.require_no_hooks(b"pre-push")
    for key, value in repo.settings.items():
        if re.search(r"\.(push|pushurl|pushremote|pushdefault|pushinsteadof|mirror)$", key) or (
            key == "push.default" and value not in ("simple", "current")
        ):
            raise UnsupportedError(f"the setting {key} is not supported")
    remote, connection = _open(repo, names[0] if names else _default_remote(repo))
    updates = dict(_push_target(repo, spec, delete="--delete" in arguments) for spec in names[1:] or ["HEAD"])

    def check(theirs: dict[bytes, bytes]) -> None:
        for name, (_, new, forced) in updates.items():
            old = theirs.get(name)
            if new is None and old is None:
                raise GitError(f"the remote has no {to_text(name)}")
            if not old or not new or old == new or forced or "--force" in arguments:
                continue
            if name.startswith(TAGS) or old not in revisions.ancestors(repo, [new]):
                raise GitError(f"{to_text(name)} was rejected: it is not a fast-forward. Pull first, or force it")

    connection.send(repo, {name: new for name, (_, new, _) in updates.items()}, check)
    call.afterwards = lambda later: _note_pushed(later, remote, updates, track="--set-upstream" in arguments)


def _note_pushed(call: Call, remote: str | None, updates: dict[bytes, _Update], *, track: bool) -> None:
    repo = call.repo
    for name, (source, new, _) in updates.items():
        call.remark(b"%s %s" % (b"Pushed" if new else b"Deleted", name))
        if remote and name.startswith(HEADS):
            tracking = REMOTES + to_bytes(remote) + b"/" + refs.short(name)
            try:
                if new is None:
                    repo.refs.delete(tracking)
                    continue
                if track and source and source.startswith(HEADS):
                    branch.track(repo, refs.short(source), remote, to_text(refs.short(name)))
                repo.refs.set(tracking, new, b"update by push")
            except GitError as error:  # the remote has it all the same
                call.notices.append(f"The push succeeded, but {error}. Fetch with prune.")
            except OSError as error:
                call.notices.append(f"The push succeeded, but could not be noted in the repository: {error}")


def _push_target(repo: Repository, spec: str, *, delete: bool) -> tuple[bytes, _Update]:
    source, _, destination = (f":{spec}" if delete else spec.removeprefix("+")).partition(":")
    full = revisions.full_name(repo, to_bytes(source)) if source else None
    full = (repo.refs.target(full) or full) if full else None
    name = to_bytes(destination) or full or b""
    if destination and not destination.startswith("refs/"):
        name = (TAGS if full and full.startswith(TAGS) else HEADS) + name
    if not name.startswith((HEADS, TAGS)) or not refs.is_valid(name):
        raise GitError(f"'{spec}' names no branch or tag to push to")
    return name, (full, revisions.require(repo, source) if source else None, spec.startswith("+"))


def _fetch(repo: Repository, names: list[str], *, prune: bool) -> dict[bytes, bytes]:
    repo.require_no_hooks()
    remote, connection = _open(repo, names[0] if names else _default_remote(repo))
    theirs, _ = connection.list()
    asked = [HEADS + to_bytes(name) for name in names[1:]]
    if missing := next((name for name in asked if name not in theirs), None):
        raise GitError(f"the remote has no branch {to_text(refs.short(missing))}")

    def is_wanted(name: bytes) -> bool:
        if name.startswith(TAGS):
            return not asked and not repo.shallow and not repo.refs.get(name)
        return name in asked if asked else not remote or repo.tracks_by_name(remote, to_text(name))

    wanted = {name: sha for name, sha in theirs.items() if is_wanted(name)}
    for name in repo.refs.names(REMOTES + to_bytes(remote) + b"/") if prune and remote else ():
        if HEADS + refs.short(name).partition(b"/")[2] not in theirs and not repo.refs.target(name):
            repo.refs.delete(name)
    _download(repo, connection, remote, wanted, None)
    first = [name for name in (*asked, HEADS + (repo.branch or b""), *wanted) if name in wanted][:1]
    repo.git.write(b"FETCH_HEAD", [b"%s\t\t%s\n" % (wanted[name], name) for name in first])
    return wanted


def _download(
    repo: Repository, connection: Remote, remote: str | None, wanted: dict[bytes, bytes], depth: int | None
) -> None:
    connection.fetch(repo, sorted({sha for sha in wanted.values() if sha not in repo.objects}), depth)
    for name, sha in sorted(wanted.items()):
        local = name if name.startswith(TAGS) else remote and REMOTES + to_bytes(remote) + b"/" + refs.short(name)
        if sha not in repo.objects:
            raise GitError(f"the remote did not send {to_text(name)}")
        if local and repo.refs.get(local) != sha:
            repo.refs.set(local, sha, b"fetch")


def _default_remote(repo: Repository) -> str:
    return repo.settings.get(f"branch.{to_text(repo.branch or b'')}.remote") or "origin"


def _open(repo: Repository, given: str) -> tuple[str | None, Remote]:
    """A remote's name, or a URL, which stands for the remote that has it if any does."""
    urls = setup.remotes(repo)
    if given not in urls and "://" not in given:
        raise GitError(f"no such remote: '{given}'. Add one with git remote add")
    url = split_credentials(urls.get(given, given))[0]
    remote = given if given in urls else next((name for name in urls if split_credentials(urls[name])[0] == url), None)
    return remote, connect(repo.call, urls.get(given, given), remote and remote_key(repo, remote))
