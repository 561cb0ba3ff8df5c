"""Guess which commands a script runs, when it is beyond the parser. Nothing is ever proved this way."""

import re
from collections.abc import Iterator

_PIECE = re.compile(
    r"""(?P<document> (?<!<)<<-?[ \t]*+['"\\]?(?P<delimiter>[\w.-]++)['"]? )
      | (?P<target> [0-9]?[<>]++&?[ \t]*+[^\s;&|()<>`]*+ )
      | (?P<comment> \#[^\n]*+ | \\\n | \(\([^()`]*+\)\) | (?<==)\([^()`]*+\) )  # sums and arrays too
      | (?P<separator> [;&|()`\n] )
      | (?P<word> (?: [^\s;&|()`<>'"\\] | \\. | '[^']*+'? | "(?:[^"\\]|\\.)*+"? )++ )""",
    re.VERBOSE | re.DOTALL,
)
_QUOTED = re.compile(r"\\.|'[^']*+'?|\"(?:[^\"\\]|\\.)*+\"?", re.DOTALL)
_SUBSTITUTION = re.compile(r"\\.|\$\(([^()]*+)|`([^`]*+)`")
_KEYWORDS = frozenset({"!", "{", "do", "elif", "else", "if", "then", "until", "while"})
_LAUNCHERS = frozenset({"bash", "command", "env", "eval", "exec", "nohup", "sh", "time", "timeout", "xargs"})


def likely_programs(source: str) -> list[str]:
    return [words[0].strip("'\"\\") for words in likely_commands(source)]


def likely_commands(source: str, depth: int = 0) -> Iterator[list[str]]:
    """The words of each, still quoted."""
    expected, launched, position = True, False, 0
    words: list[str] = []
    delimiters: list[str] = []
    around: list[tuple[bool, bool, list[str]]] = []  # for each open parenthesis, what to go on with after it
    while depth < 4 and (piece := _PIECE.search(source, position)):
        kind, text, position = piece.lastgroup, piece[0], piece.end()
        if kind == "document":
            delimiters.append(piece["delimiter"])
        elif text == "(" and source[position - 2 : position] in ("$(", "<(", ">("):
            around.append((expected, launched, words))
            expected, launched, words = True, False, []
        elif text == ")":
            yield from filter(None, [words] if around else [])  # otherwise it ends a pattern of `case`
            expected, launched, words = around.pop() if around else (True, False, [])
        elif kind == "separator":
            around += [(True, False, [])] if text == "(" else []
            yield from filter(None, [words])
            expected, launched, words = True, False, []
            while text == "\n" and delimiters:
                end = re.compile(rf"(?m)^\t*+{re.escape(delimiters.pop(0))}$").search(source, position)
                position = end.end() if end else len(source)
        elif kind == "word":
            for quoted in _QUOTED.findall(text):
                for inner in _SUBSTITUTION.findall(quoted) if quoted[0] == '"' else ():
                    yield from likely_commands("".join(inner), depth + 1)
            if text in ("-exec", "-execdir") or (expected and text in _LAUNCHERS):
                expected = launched = True
            elif expected and launched and text[0] in "'\"":
                yield from likely_commands(text[1:-1], depth + 1)
                expected = False
            elif expected and not _precedes_program(text, launched):
                yield from filter(None, [words])
                expected, words = False, [text]
            elif words:
                words.append(text)
    yield from filter(None, [words])


def _precedes_program(word: str, launched: bool) -> bool:
    return word in _KEYWORDS or "=" in word or (launched and word[0] in "-{0123456789")
