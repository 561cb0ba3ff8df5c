"""Globs: `*`, `?`, `[..]`, `**` and `{a,b}`, with a backslash to escape any of them. Rules and searches share them."""

import re
from collections.abc import Callable

from workstead._errors import InvalidArgumentError

_MAX_ALTERNATIVES = 1024
_GLOB_TOKEN = re.compile(r"\\[^/]|\[[!^]?+\]?+(?:\[:\w+:\]|[^\]/])*+\]|.", re.DOTALL)

NameTest = Callable[[str], object]


def escaped(text: str) -> str:
    return re.sub(r"[*?\[\]{},\\]", r"\\\g<0>", text)


def expand(pattern: str) -> list[list[str]]:
    """A glob's tokens, once for each choice among its braces."""
    tokens = _GLOB_TOKEN.findall(pattern)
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


def is_wild(token: str) -> bool:
    return token in ("*", "?") or (token[0] == "[" and len(token) > 1)


def name_test(tokens: list[str]) -> NameTest:
    import regex

    def translate(token: str) -> str:
        if token == "?" or not is_wild(token):
            return "." if token == "?" else re.escape(token[-1])
        return "[" + re.sub(r"^!", "^", token[1:].replace("\\", r"\\"))

    first, *rest = ("".join(map(translate, run)) for run in split(tokens, "*"))
    # Each run between two stars takes its first fit and never gives it back, so stars cannot multiply the work.
    source = first + "".join(f"(?>.*?{run})" for run in rest[:-1] if run) + (f".*{rest[-1]}" if rest else "")
    try:
        return regex.compile(source, regex.DOTALL).fullmatch
    except regex.error as error:
        raise InvalidArgumentError(f"{''.join(tokens)!r:.200} is not a valid glob: {error}.") from None
