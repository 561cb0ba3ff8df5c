"""Rules by pattern, in files that each cover a directory, and the `.gitignore` kind of them."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

from workstead._git.wildcards import Matcher, matcher, path_matcher

Read = Callable[[bytes], bytes | None]


class _Rule(NamedTuple):
    matches: Matcher
    whole_path: bool
    directories_only: bool
    says: tuple[bytes, ...]


class Rules:
    def __init__(self, read: Read, name: bytes, elsewhere: bytes) -> None:
        """`elsewhere` holds rules for the whole tree from outside it."""
        self._read = read
        self._name = name
        self._elsewhere = self._parse(elsewhere)
        self._by_folder: dict[bytes, list[_Rule]] = {}

    def _parse_line(self, line: bytes) -> tuple[bytes, tuple[bytes, ...]]:
        raise NotImplementedError

    def _matching(self, path: bytes, is_directory: bool) -> Iterator[_Rule]:
        """The nearest and the last come first."""
        name, folder, sources = path.rpartition(b"/")[2], path, []
        while folder:
            folder = folder.rpartition(b"/")[0]
            prefix = folder + b"/" if folder else b""
            if folder not in self._by_folder:
                self._by_folder[folder] = self._parse(self._read(prefix + self._name) or b"")
            sources.append((self._by_folder[folder], path[len(prefix) :]))
        for rules, relative in (*sources, (self._elsewhere, path)):
            for rule in rules:
                if (is_directory or not rule.directories_only) and rule.matches(relative if rule.whole_path else name):
                    yield rule

    def _parse(self, content: bytes) -> list[_Rule]:
        rules = []
        for line in content.removeprefix(b"\xef\xbb\xbf").split(b"\n"):
            pattern, says = self._parse_line(line.removesuffix(b"\r"))
            if (bare := pattern.removesuffix(b"/")) and not line.startswith(b"#"):
                matches = path_matcher(bare.removeprefix(b"/")) if b"/" in bare else matcher(bare)
                rules.append(_Rule(matches, b"/" in bare, bare != pattern, says))
        return rules[::-1]


class Ignores(Rules):
    @cached_property
    def _folders(self) -> dict[bytes, bool]:
        return {b"": False}

    def covers(self, path: bytes, is_directory: bool) -> bool:
        """Whether a path is ignored, by a rule of its own or because a directory above it is."""
        unknown, folder = [], path
        while (folder := folder.rpartition(b"/")[0]) not in self._folders:
            unknown.append(folder)
        ignored = self._folders[folder]
        for folder in reversed(unknown):
            ignored = self._folders[folder] = ignored or self._has_rule(folder, True)
        return ignored or self._has_rule(path, is_directory)

    def _has_rule(self, path: bytes, is_directory: bool) -> bool:
        return next((not rule.says for rule in self._matching(path, is_directory)), False)

    def _parse_line(self, line: bytes) -> tuple[bytes, tuple[bytes, ...]]:
        trimmed = line.rstrip(b" ")
        if (len(trimmed) - len(trimmed.rstrip(b"\\"))) % 2 and trimmed != line:  # the first of those spaces is escaped
            trimmed += b" "
        return trimmed.removeprefix(b"!"), (b"!",) * trimmed.startswith(b"!")
