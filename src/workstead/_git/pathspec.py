"""The paths that a command was told to keep to."""

import copy
import posixpath
from collections.abc import Callable, Collection, Iterable, Sequence

from workstead._errors import GitError
from workstead._fs.paths import is_within, to_bytes
from workstead._git.forms import UnsupportedError
from workstead._git.wildcards import has_wildcard, matcher


class Pathspec:
    """With no patterns it matches everything, and is false."""

    def __init__(self, given: Sequence[str] = (), top: bytes = b"", cwd: bytes = b"") -> None:
        self.given = given
        self.patterns = []
        for text in given:
            if not text or text.startswith(":") or (has_wildcard(cwd[len(top) :]) and not text.startswith("/")):
                raise UnsupportedError(f"the pathspec {text!r} is not supported")
            path = posixpath.normpath(posixpath.join(cwd, to_bytes(text)))
            if not is_within(path, top):
                raise GitError(f"{text}: is outside the repository")
            wants_directory = text.rpartition("/")[2] in ("", ".", "..") and path != top
            self.patterns.append(path[len(top) + 1 :] + b"/" * wants_directory)
        self._wild = [matcher(pattern) for pattern in self.patterns if has_wildcard(pattern)]
        self._exact = set(self.patterns)
        self._prefixes = tuple(pattern.removesuffix(b"/") + b"/" if pattern else b"" for pattern in self.patterns)

    def __bool__(self) -> bool:
        return bool(self.patterns)

    def __contains__(self, path: bytes) -> bool:
        if not self.patterns or path in self._exact or path.startswith(self._prefixes):
            return True
        return any(matches(path) for matches in self._wild)

    def leads_into(self, directory: bytes) -> bool:
        inside = directory + b"/"
        return (
            not self
            or bool(self._wild)
            or inside.startswith(self._prefixes)
            or any(pattern.startswith(inside) for pattern in self.patterns)
        )

    def unmatched(self, paths: Iterable[bytes]) -> list[tuple[str, bytes]]:
        """Each pattern, as given and from the top, that matches none of `paths`."""
        paths = [path for path in paths if path in self] if self else []
        whole = set(paths)

        def is_used(pattern: bytes, prefix: bytes) -> bool:
            if pattern in whole or any(path.startswith(prefix) for path in paths):
                return True
            return has_wildcard(pattern) and any(map(matcher(pattern), paths))

        patterns = zip(self.given, self.patterns, self._prefixes, strict=True)
        return [(text, pattern) for text, pattern, prefix in patterns if not is_used(pattern, prefix)]

    def against(self, paths: Collection[bytes], doubt: Callable[[str], None]) -> "Pathspec":
        """For changing some of `paths`. Each pattern must match, and one that is a file's very name means only that."""
        for text, _ in self.unmatched(paths):
            raise GitError(f"pathspec '{text}' did not match any file(s) known to git")
        narrowed = copy.copy(self)
        narrowed._wild = [
            matcher(pattern) for pattern in self.patterns if has_wildcard(pattern) and pattern not in paths
        ]
        if len(narrowed._wild) < len(self._wild) and any(path in self and path not in narrowed for path in paths):
            doubt("a file's name is also a pattern that matches other files")
        return narrowed
