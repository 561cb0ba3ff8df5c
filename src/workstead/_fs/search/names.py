"""Globs: `*`, `?`, `[..]`, `**` and `{a,b}`, with a backslash to escape any of them."""

import errno
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress

from workstead._errors import InvalidArgumentError, file_error
from workstead._fs.paths import AnyPath, to_bytes, to_text
from workstead._fs.view import View
from workstead._fs.volume import Spot

_MAX_ALTERNATIVES = 1024
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)

_GLOB_TOKEN = re.compile(r"\\[^/]|\[[!^]?+\]?+(?:\[:\w+:\]|[^\]/])*+\]|.", re.DOTALL)

_Test = Callable[[str], object]
_Segments = list[_Test | str]  # a test of one name, "**" or ".."
_States = frozenset[tuple[int, int]]  # which alternative, and how many of its segments have matched


def expand(pattern: str) -> list[list[str]]:
    """A glob's tokens, once for each choice among its braces."""
    tokens = _GLOB_TOKEN.findall(to_text(to_bytes(pattern)))
    if not tokens:
        raise InvalidArgumentError("The glob is empty. Give one such as **/*.py.")
    opened: list[list[int]] = []
    syntax: set[int] = set()  # as in bash, braces with no partner or no comma are plain text
    for index, token in enumerate(tokens):
        if token == "{":
            opened.append([index])
        elif token == "," and opened:
            opened[-1].append(index)
        elif token == "}" and opened and len(group := opened.pop()) > 1:
            syntax.update(group, [index])
    current: list[list[str]] = [[]]
    outer: list[tuple[list[list[str]], list[list[str]]]] = []
    for index, token in enumerate(tokens):
        if index not in syntax:
            for alternative in current:
                alternative.append(token)
        elif token == "{":
            outer.append((current, []))
            current = [[]]
        elif token == ",":
            outer[-1][1].extend(current)
            current = [[]]
        else:
            heads, tails = outer.pop()
            if len(heads) * (len(tails) + len(current)) > _MAX_ALTERNATIVES:
                raise InvalidArgumentError(f"The glob's braces make over {_MAX_ALTERNATIVES} patterns. Use fewer.")
            current = [head + tail for head in heads for tail in tails + current]
    return [alternative for alternative in current if alternative]


def split(tokens: list[str], separator: str = "/") -> list[list[str]]:
    parts: list[list[str]] = [[]]
    for token in tokens:
        if token == separator:
            parts.append([])
        else:
            parts[-1].append(token)
    return parts


def _is_wild(token: str) -> bool:
    return token in ("*", "?") or (token[0] == "[" and len(token) > 1)


def name_test(tokens: list[str]) -> _Test:
    import regex

    def translate(token: str) -> str:
        if token == "?" or not _is_wild(token):
            return "." if token == "?" else re.escape(token[-1])
        return "[" + re.sub(r"^!", "^", token[1:].replace("\\", r"\\"))

    first, *rest = ("".join(map(translate, run)) for run in split(tokens, "*"))
    # Each run between two stars takes its first fit and never gives it back, so stars cannot multiply the work.
    source = first + "".join(f"(?>.*?{run})" for run in rest[:-1] if run) + (f".*{rest[-1]}" if rest else "")
    try:
        return regex.compile(source, regex.DOTALL).fullmatch
    except regex.error as error:
        raise InvalidArgumentError(f"{''.join(tokens)!r:.200} is not a valid glob: {error}.") from None


def find(
    view: View, alternatives: list[list[str]], path: AnyPath, skipped: Collection[str]
) -> Iterator[tuple[str, Spot]]:
    top = view.locate(path)
    if not top.node.is_dir:
        raise file_error(errno.ENOTDIR, top.given)
    starts: dict[tuple[str, bool], list[_Segments]] = {}
    for tokens in alternatives:
        base = "/" if tokens[0] == "/" else to_text(top.given)
        names = [name for name in base.split("/") if name not in ("", ".")]
        parts = [part for part in split(tokens) if part not in ([], ["."])]
        while parts and not any(map(_is_wild, parts[0])):
            names.append("".join(token[-1] for token in parts.pop(0)))
        if parts[-1:] == [["*", "*"]]:
            parts.append(["*"])
        segments: _Segments = ["".join(part) if "".join(part) in ("**", "..") else name_test(part) for part in parts]
        start = "/" * base.startswith("/") + "/".join(names)
        starts.setdefault((start, tokens[-1] == "/"), []).append(segments)
    seen: set[str] = set()
    for (start, only_directories), patterns in sorted(starts.items()):
        for name, spot in _Walk(view, patterns, skipped).beneath(start):
            if name not in seen and (not only_directories or _directory_at(view, spot)):
                seen.add(name)
                yield name, spot


def _directory_at(view: View, spot: Spot) -> Spot | None:
    """The directory that `spot` is or links to, if there is one within the agent's trees."""
    if not spot.node.is_link:
        return spot if spot.node.is_dir else None
    with suppress(OSError):
        return view.locate(spot.path + b"/")._replace(given=spot.given)
    return None


class _Walk:
    """Follows every alternative at once, so each path is visited once however many ways it could match."""

    def __init__(self, view: View, patterns: list[_Segments], skipped: Collection[str]) -> None:
        self._view = view
        self._patterns = patterns
        self._skipped = skipped

    def beneath(self, start: str) -> Iterator[tuple[str, Spot]]:
        try:
            spot = self._view.locate(start or ".", follow=False)
            top = self._view.locate(spot.given) if spot.node.is_link and any(self._patterns) else spot
        except OSError as error:
            if error.errno in _ABSENT:
                return
            raise
        if [] in self._patterns:
            yield start or ".", spot
        states = frozenset((which, 0) for which, segments in enumerate(self._patterns) if segments)
        if not states or top.found is None or not top.found.is_dir:
            return
        # Links and `..` can lead to one directory by very many paths. One that gave nothing is not tried again.
        barren: set[tuple[bytes, _States]] = set()
        found = 0
        stack = [(self._entries(start and start + "/", top, states), (top.path, states), found)]
        while stack:
            for name, spot, matched, states in stack[-1][0]:
                if matched:
                    found += 1
                    yield name, spot
                if states and (inner := _directory_at(self._view, spot)) and (inner.path, states) not in barren:
                    stack.append((self._entries(name + "/", inner, states), (inner.path, states), found))
                    break
            else:
                _, key, found_before = stack.pop()
                if found == found_before:
                    barren.add(key)

    def _entries(self, prefix: str, directory: Spot, states: _States) -> Iterator[tuple[str, Spot, bool, _States]]:
        """Each name in a directory, whether it matches, and what is left to match beneath it."""
        deep, tests = set(), {}
        for which, position in states:
            while (segment := self._patterns[which][position]) == "**":
                deep.add((which, position))
                position += 1
            tests[which, position + 1] = segment
        children = []
        with suppress(FileNotFoundError):  # /tmp can change meanwhile
            children = [(to_text(child.name), child) for child in self._view.children(directory)]
        if ".." in tests.values():
            with suppress(PermissionError):
                children.insert(0, ("..", self._view.locate(directory.path + b"/..")))
        for name, child in children:
            passed = {
                state
                for state, test in tests.items()
                if (test == name if isinstance(test, str) or name == ".." else test(name))
            }
            left = {(which, position) for which, position in passed if position < len(self._patterns[which])}
            descends = child.node.is_dir and name != ".." and name not in self._skipped
            yield prefix + name, child, len(left) < len(passed), frozenset(left | deep if descends else left)
