"""Find the paths that match a glob."""

import errno
from collections.abc import Collection, Iterator
from contextlib import suppress

from workstead._errors import file_error
from workstead._fs.paths import AnyPath, to_bytes, to_text
from workstead._fs.view import View
from workstead._fs.volume import Spot
from workstead._policy import globs
from workstead._policy.globs import NameTest, is_wild, name_test, split

_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)

_Segments = list[NameTest | str]  # a test of one name, "**" or ".."
_States = frozenset[tuple[int, int]]  # which alternative, and how many of its segments have matched


def expand(pattern: str) -> list[list[str]]:
    return globs.expand(to_text(to_bytes(pattern)))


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
        while parts and not any(map(is_wild, parts[0])):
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
