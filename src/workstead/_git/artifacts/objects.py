"""What each object refers to, and whether `git fsck` would accept it."""

import re
import stat
from typing import NamedTuple

from dulwich.errors import ObjectFormatException
from dulwich.objects import parse_tree

from workstead._errors import GitError
from workstead._fs.paths import NAME_MAX, to_text
from workstead._git.storage.objects import BLOB, COMMIT, NULL, TAG, TREE, TYPE_NAMES, TYPES_BY_NAME
from workstead._git.storage.trees import SUBMODULE

_WHO = rb"[^<>\n\0]* <[^<>\n\0]*> (?:0|[1-9]\d{0,17}) [+-]\d{4}\n"
_OTHER_HEADERS = rb"(?:[^\n\0]++\n)*+(?:\n|\Z)"
_COMMIT = re.compile(
    rb"tree ([0-9a-f]{40})\n((?:parent [0-9a-f]{40}\n)*+)author %scommitter %s%s" % (_WHO, _WHO, _OTHER_HEADERS)
)
_TAG = re.compile(
    rb"object ([0-9a-f]{40})\ntype (commit|tree|blob|tag)\ntag [^\n\0]+\n(?:tagger %s|(?!tagger ))%s"
    % (_WHO, _OTHER_HEADERS)
)
_MODES = (stat.S_IFDIR, stat.S_IFLNK, SUBMODULE, 0o100644, 0o100664, 0o100755)

# Windows and macOS take other names for these too, and macOS skips some invisible characters.
_INVISIBLE = re.compile(rb"\xe2\x80[\x8c-\x8f\xaa-\xae]|\xe2\x81[\xaa-\xaf]|\xef\xbb\xbf")
_GIT = re.compile(rb"(^|\\)(\.git|git~1)[. ]*($|[\\:])", re.IGNORECASE)
_GITMODULES = re.compile(rb"(^|\\)(\.gitmodules|gitmod~[1-4]|gi7eba~[1-9])[. ]*($|:)", re.IGNORECASE)
_HARMFUL_SUBMODULE = re.compile(
    rb'\b(url|path)[ \t]*=[ \t"]*-|\bupdate[ \t]*=[ \t"]*!|\[submodule[ \t]+"([^"\n]{0,4096}[/\\])?\.\.[/\\"]|%0a',
    re.IGNORECASE,
)


class Link(NamedTuple):
    sha: bytes
    kind: int | None  # None if it may be any
    name: bytes = b""  # of a tree's entry


def links(sha: bytes, kind: int, data: bytes) -> list[Link]:
    """Raises `GitError` for an object that is malformed, or that would harm whoever checked it out."""
    if kind == BLOB:
        return []
    if kind == COMMIT and (commit := _COMMIT.match(data)):
        return [*(Link(parent, COMMIT) for parent in commit[2].split()[1::2]), Link(commit[1], TREE)]
    if kind == TAG and (tag := _TAG.match(data)):
        return [Link(tag[1], TYPES_BY_NAME[tag[2]])]
    if kind == TREE and (entries := _entries(data)) is not None:
        for name, mode, _ in entries:
            require_safe_name(name, mode)
        return [
            Link(child, TREE if mode == stat.S_IFDIR else BLOB, name)
            for name, mode, child in entries
            if mode != SUBMODULE
        ]
    raise GitError(f"the {TYPE_NAMES[kind].decode()} {sha.decode()} is malformed. `git fsck` says more")


def require_safe_name(path: bytes, mode: int) -> None:
    name = _INVISIBLE.sub(b"", path.rpartition(b"/")[2])
    if _GIT.search(name) or (_GITMODULES.search(name) and not stat.S_ISREG(mode)):
        raise GitError(f"git keeps the name {to_text(path)!r} for itself. Rename that, or ignore it")


def lists_submodules(name: bytes) -> bool:
    return _GITMODULES.search(_INVISIBLE.sub(b"", name)) is not None


def require_safe_submodules(data: bytes) -> None:
    if _HARMFUL_SUBMODULE.search(data):
        raise GitError("a .gitmodules file has a name, path, URL or command that git would refuse")


def _entries(data: bytes) -> list[tuple[bytes, int, bytes]] | None:
    try:
        entries: list[tuple[bytes, int, bytes]] = list(parse_tree(data, 20))
    except (ObjectFormatException, ValueError):
        return None
    order = [name + b"/" * (mode == stat.S_IFDIR) for name, mode, _ in entries]
    is_sound = all(
        name not in (b"", b".", b"..") and b"/" not in name and len(name) <= NAME_MAX and mode in _MODES and sha != NULL
        for name, mode, sha in entries
    )
    return entries if is_sound and order == sorted(order) and len({row[0] for row in entries}) == len(order) else None
