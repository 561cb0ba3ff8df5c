"""Expand `*` and `?` as bash does."""

import fnmatch
from collections.abc import Callable, Sequence

from workstead._fs.view import View
from workstead._runtime.job import UnforeseenError
from workstead._runtime.router.parser import Wildcard
from workstead._runtime.router.paths import check_path

_MOST_BYTES = 120_000  # any Linux takes this much in arguments


def expand(view: View, words: Sequence[str], check_alive: Callable[[], None]) -> list[str]:
    expanded: list[str] = []
    room = _MOST_BYTES
    for word in words:
        matches = _matches(view, word, check_alive) if isinstance(word, Wildcard) else []
        expanded += matches or ["".join(word)]  # a plain string, no longer a wildcard
        if (room := room - sum(len(match.encode()) + 9 for match in matches)) < 0:
            raise UnforeseenError("a wildcard matches very many files")
    return expanded


def _matches(view: View, word: str, check_alive: Callable[[], None]) -> list[str]:
    check_path(word.lstrip("-") or word)
    paths = [""]
    for index, pattern in enumerate(word.split("/")):
        starts = [path + "/" for path in paths] if index else paths
        if "*" in pattern or "?" in pattern:
            paths = []
            for start in starts:
                check_alive()
                paths += [start + name for name in _names(view, start or ".", pattern)]
                if len(paths) > _MOST_BYTES:
                    raise UnforeseenError("a wildcard matches very many files")
        else:
            paths = [start + pattern for start in starts]
    return sorted(path for path in paths if _exists(view, path))


def _names(view: View, folder: str, pattern: str) -> list[str]:
    if pattern.startswith(".") and any(fnmatch.fnmatchcase(dots, pattern) for dots in (".", "..")):
        raise UnforeseenError("a wildcard matches . or .. in some versions of bash")
    try:
        names = [child.name.decode(errors="surrogateescape") for child in view.children(view.locate(folder))]
    except (FileNotFoundError, NotADirectoryError):
        return []
    if not "".join(names).isprintable():
        raise UnforeseenError("a file name holds control characters or bytes that are not UTF-8")
    return [name for name in fnmatch.filter(names, pattern) if name[0] != "." or pattern[0] == "."]


def _exists(view: View, path: str) -> bool:
    try:
        return view.locate(path, follow=False).found is not None
    except (FileNotFoundError, NotADirectoryError):
        return False
