"""Names for commits, and walks through their history."""

import heapq
import itertools
import re
from collections.abc import Iterable, Iterator

from workstead._errors import GitError
from workstead._fs.paths import to_bytes, to_text
from workstead._git.forms import Arguments, UnsupportedError
from workstead._git.pathspec import Pathspec
from workstead._git.repository import Repository
from workstead._git.storage import trees
from workstead._git.storage.objects import COMMIT, TREE
from workstead._git.wildcards import has_wildcard

_REF_RULES = (b"%s", b"refs/%s", b"refs/tags/%s", b"refs/heads/%s", b"refs/remotes/%s", b"refs/remotes/%s/HEAD")


def full_name(repo: Repository, name: bytes) -> bytes | None:
    found = [rule % name for rule in _REF_RULES if repo.refs.get(rule % name)]
    if len(found) > 1:
        repo.call.doubt(f"the name {to_text(name)!r} is ambiguous")
    return found[0] if found else None


def resolve(repo: Repository, text: str) -> bytes | None:
    """The object that a revision names, or None."""
    revision, colon, path = text.partition(":")
    if "{" in revision or (colon and (not revision or re.search(r"^/|//|/$|(^|/)\.\.?(/|$)", path))):
        raise UnsupportedError(f"the revision {text!r} is not supported")
    if not (parts := re.fullmatch(r"([^~^]+)((?:[~^]\d{0,6})*)", revision)):
        return None
    sha = _named(repo, b"HEAD" if parts[1] == "@" else to_bytes(parts[1]))
    for kind, number in re.findall(r"([~^])(\d*)", parts[2]):
        sha = sha and commit_of(repo, sha)
        count = int(number or 1)
        for index in [0] * count if kind == "~" else [count - 1] * bool(count):
            sha = next(iter(repo.parents(sha)[index:]), None) if sha else None
    if sha and colon:
        if not (item := trees.item_at(repo.objects, tree_of(repo, sha), to_bytes(path))):
            raise GitError(f"path '{path}' does not exist in '{revision}'")
        return item[1]
    return sha


def require(repo: Repository, text: str) -> bytes:
    if not (sha := resolve(repo, text)):
        raise GitError(f"unknown revision '{text}'")
    return sha


def commit_of(repo: Repository, sha: bytes) -> bytes:
    kind, peeled = repo.objects.peel(sha)
    if kind != COMMIT:
        raise GitError(f"{sha.decode()} is not a commit")
    return peeled


def tree_of(repo: Repository, sha: bytes) -> bytes:
    kind, peeled = (TREE, sha) if sha == trees.EMPTY_TREE else repo.objects.peel(sha)
    return peeled if kind == TREE else repo.objects.commit(commit_of(repo, peeled)).tree


def split_operands(repo: Repository, arguments: Arguments) -> tuple[list[str], Pathspec]:
    """Revisions, and then paths, told apart as git does where there is no `--`."""
    if arguments.after_dashes is not None:
        return arguments.operands, repo.pathspec(arguments.after_dashes)
    revisions = list(itertools.takewhile(lambda text: _is_revision(repo, text), arguments.operands))
    if arguments.options_follow_operands and revisions != arguments.operands and arguments.command != "reset":
        raise GitError("options must come before paths")
    for text in arguments.operands:
        is_path = _exists(repo, text)
        if text in revisions and is_path:
            raise GitError(f"ambiguous argument '{text}': both revision and filename")
        if text not in revisions and not is_path and not has_wildcard(to_bytes(text)):
            raise GitError(f"ambiguous argument '{text}': unknown revision or path not in the working tree")
    return revisions, repo.pathspec(arguments.operands[len(revisions) :])


def ends_of(text: str) -> tuple[str, str, str]:
    """`a..b` and `a...b` as their two ends with the dots between. Anything else is an end on its own."""
    if found := re.fullmatch(r"([^:]*?)(\.\.\.?)([^:]*)", text):
        return found[1] or "HEAD", found[2], found[3] or "HEAD"
    return "", "", text


def ancestors(repo: Repository, tips: Iterable[bytes]) -> set[bytes]:
    """With the tips themselves."""
    found = set(waiting := list(tips))
    while waiting:
        new = set(repo.parents(waiting.pop())) - found
        found |= new
        waiting += new
    return found


def merge_base(repo: Repository, first: bytes, second: bytes) -> bytes:
    common = ancestors(repo, [first]) & ancestors(repo, [second])
    best = common - {parent for commit in common for parent in repo.parents(commit)}
    if len(best) != 1:
        raise UnsupportedError("those commits have no merge base, or several")
    return best.pop()


def ahead_and_behind(repo: Repository, ours: bytes, theirs: bytes) -> tuple[int, int]:
    if ours == theirs:
        return 0, 0
    mine, other = ancestors(repo, [ours]), ancestors(repo, [theirs])
    return len(mine - other), len(other - mine)


def walk(
    repo: Repository, tips: list[bytes], hidden: set[bytes], pathspec: Pathspec, *, first_parent: bool = False
) -> Iterator[bytes]:
    """Newest first, and among equals in the order met. With paths, history is simplified as git's default does."""
    queue: list[tuple[int, int, bytes]] = []
    seen, order = set(hidden), itertools.count()

    def meet(commits: list[bytes]) -> None:
        for commit in commits:
            if commit not in seen:
                seen.add(commit)
                heapq.heappush(queue, (-repo.objects.commit(commit).commit_time, next(order), commit))

    meet(tips)
    while queue:
        commit = heapq.heappop(queue)[2]
        parents = repo.parents(commit)[: 1 if first_parent else None]
        compared: list[bytes | None] = [*parents] or [None]  # a first commit is held to an empty tree
        same = [p for p in compared if not _touches(repo, p, commit, pathspec)][:1] if pathspec else []
        meet([parent for parent in same or parents if parent])
        if not same:
            yield commit


def _touches(repo: Repository, parent: bytes | None, commit: bytes, pathspec: Pathspec) -> bool:
    old, new = parent and repo.objects.commit(parent).tree, repo.objects.commit(commit).tree
    return any(path in pathspec for path, _, _ in trees.differences(repo.objects, old, new, pathspec.leads_into))


def _named(repo: Repository, name: bytes) -> bytes | None:
    is_hex = re.fullmatch(rb"[0-9a-fA-F]{4,40}", name)
    if is_hex and len(name) == 40:
        return name.lower()
    ref, objects = full_name(repo, name), repo.objects.starting_with(name.lower()) if is_hex else set()
    if len(objects) + bool(ref) > 1:
        raise GitError(f"the short name {name.decode()} is ambiguous")
    return repo.refs.get(ref) if ref else next(iter(objects), None)


def _is_revision(repo: Repository, text: str) -> bool:
    start, dots, end = ends_of(text.removeprefix("^"))
    return text != ".." and bool((not dots or resolve(repo, start)) and resolve(repo, end))


def _exists(repo: Repository, text: str) -> bool:
    try:
        return repo.call.view.starting_at(repo.call.cwd).locate(text, follow=False).found is not None
    except (FileNotFoundError, NotADirectoryError):
        return False
