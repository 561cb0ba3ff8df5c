"""Find files by name, and lines by content. Both go depth first in order of name, and only as far as they are read."""

from collections.abc import Collection, Iterator
from contextlib import suppress

from workstead._errors import InvalidArgumentError
from workstead._fs.paths import AnyPath, to_text
from workstead._fs.search.lines import Match, Searcher
from workstead._fs.search.names import expand, find
from workstead._fs.view import View
from workstead._fs.volume import Spot
from workstead._policy.globs import name_test, split

__all__ = ["Match", "glob", "grep"]


def glob(
    view: View, pattern: str, path: AnyPath = ".", *, skip_directories: Collection[str] = ()
) -> Iterator[tuple[str, Spot]]:
    """What matches `pattern` beneath `path`. `**` enters neither links nor `skip_directories`."""
    return find(view, expand(pattern), path, skip_directories)


def grep(
    view: View,
    pattern: str,
    path: AnyPath = ".",
    *,
    include: str | None = None,
    ignore_case: bool = False,
    literal: bool = False,
    skip_directories: Collection[str] = (),
) -> Iterator[Match]:
    """The lines that match, in a file or in the regular files beneath a directory."""
    searcher = Searcher(pattern, ignore_case=ignore_case, literal=literal)
    if include and include.startswith("!"):
        raise InvalidArgumentError("include cannot be negated with '!'. Name the files to search, as in *.{py,md}.")
    wanted = expand(include or "*")
    top = view.locate(path)
    if not top.node.is_dir:
        pieces, name = view.read(top), to_text(top.given)
        if any(name_test(split(tokens)[-1])(name.rpartition("/")[2]) for tokens in wanted):
            yield from searcher.matches(name, pieces)
        return
    anywhere = [tokens if "/" in tokens else [*"**/", *tokens] for tokens in wanted]
    for name, spot in find(view, anywhere, path, skip_directories):
        if spot.node.is_file:
            with suppress(FileNotFoundError):  # /tmp can change meanwhile
                yield from searcher.matches(name, view.read(spot))
