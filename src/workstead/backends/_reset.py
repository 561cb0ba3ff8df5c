"""`%reset`, with which a cell asks both Python backends to forget their variables."""

import re

_RESET = re.compile(r"\A(\s*)%reset(?: -f)?[ \t]*(?=\r?\n|\Z)")


def without_reset(source: str) -> tuple[str, bool]:
    """The source to run, with its lines numbered as they were, and whether it began with `%reset`."""
    rest, found = _RESET.subn(r"\1", source.removeprefix("\ufeff"))
    return rest, bool(found)
