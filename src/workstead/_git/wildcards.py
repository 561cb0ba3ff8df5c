"""git's wildcard patterns, matched without backtracking blow-up, since an agent writes them."""

import re
from collections.abc import Callable
from functools import lru_cache

from workstead._fs.paths import to_text
from workstead._git.forms import UnsupportedError

_TOKEN = re.compile(rb"\*+|\?|\[[!^]?+\]?+(?:\\.|[^\]\\])*+\]|\\.|.", re.DOTALL)
_MEMBER = re.compile(rb"(\\.|.)(?:-(\\.|.))?", re.DOTALL)

Matcher = Callable[[bytes], object]


def has_wildcard(pattern: bytes) -> bool:
    return re.search(rb"[*?\[\\]", pattern) is not None


@lru_cache(maxsize=4096)
def matcher(pattern: bytes) -> Matcher:
    """A pattern in which a wildcard matches a slash like any other byte."""
    pieces = [b""]
    for token in (found[0] for found in _TOKEN.finditer(pattern)):
        if token in (b"[", b"\\"):  # never closed, or at the very end
            return lambda _: False
        if token.startswith(b"*"):
            pieces.append(b"")
        else:
            pieces[-1] += b"." if token == b"?" else _class(token) if token[:1] == b"[" else re.escape(token[-1:])
    # The first place that fits is as good as any for each piece between two stars.
    middle = b"".join(b"(?>.*?%s)" % piece for piece in pieces[1:-1])
    return re.compile(pieces[0] + (middle + b".*" + pieces[-1] if pieces[1:] else b""), re.DOTALL).fullmatch


@lru_cache(maxsize=4096)
def path_matcher(pattern: bytes) -> Matcher:
    """A pattern in which only `**`, as a whole name, crosses directories."""
    names = pattern.split(b"/")
    if any(_is_unusual(name) for name in names):
        raise UnsupportedError(f"the pattern {to_text(pattern[:40])!r} is unusual")
    parts = [None if name.startswith(b"**") and not name.strip(b"*") else matcher(name) for name in names]
    if parts[-1] is None:
        parts.append(matcher(b"*"))  # everything inside, but not the directory itself

    def matches(path: bytes) -> bool:
        names, reached = path.split(b"/"), {0}
        for part in parts:
            if not reached:
                return False
            if part is None:
                reached = set(range(min(reached), len(names) + 1))
            else:
                reached = {at + 1 for at in reached if at < len(names) and part(names[at])}
        return len(names) in reached

    return matches


def _is_unusual(name: bytes) -> bool:
    """A slash that was escaped or in brackets; or `name**`, which git takes in two ways."""
    is_cut = name.endswith(b"\\") or name.rfind(b"[") > name.rfind(b"]")
    return is_cut or (name.endswith(b"**") and bool(name.strip(b"*")))


def _class(token: bytes) -> bytes:
    if b"[:" in token[1:]:
        raise UnsupportedError("a pattern has a named character class")
    negated = token[1:2] in (b"!", b"^")
    members = set()
    for low, high in _MEMBER.findall(token[1 + negated : -1]):
        members |= {low[-1], *range(low[-1], (high or low)[-1] + 1)}
    return b"[%s%s]" % (b"^" * negated, b"".join(b"\\x%02x" % member for member in sorted(members)))
