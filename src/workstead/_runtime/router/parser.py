"""A strict parser for the part of bash in which every word is a constant or a wildcard. It declines all the rest."""

import re

from workstead._runtime.request import ENVIRONMENT
from workstead._runtime.router.form import UnprovedError, shown

LONGEST_SCRIPT = 64 * 1024  # here-documents aside; it keeps every command within Linux's limits on arguments

_TOKEN = re.compile(
    r"""(?:[ \t]|\\\n)*+(?:\#[^\n]*+)?+
    (?: (?P<redirection> [0-9]*+(?:<<[<-]?|<[&>]?|>[>&|]?) | &>>? )
      | (?P<operator> &&|\|[|&]?|[;\n] )
      | (?P<word> (?: [^ \t\n|&;<>()'"\\$`] | '[^']*+' | \\.
                    | "(?: [^"\\$`] | \\. | \$(?=["\ |/)]|\\[^\n]) )*+" )++ )
      | (?P<other> .|\Z ) )""",
    re.VERBOSE | re.DOTALL,
)
_QUOTED = re.compile(r"""'([^']*)'|"((?:[^"\\]|\\.)*+)"|\\\n|\\(.)""", re.DOTALL)
_SPECIAL = re.compile(r"[*?\[{~]")
_ASSIGNMENT = re.compile(r"[A-Za-z_][A-Za-z0-9_]*+=")
_ESCAPED = re.compile(r"""\\\n|\\([$`"\\])""")

_SYNTAX = {
    "$": "a variable or a substitution",
    "`": "a command substitution",
    "(": "parentheses",
    ")": "parentheses",
    "&": "a background job",
    '"': "a variable or a substitution in double quotes, or a quote that is not closed",
    "'": "a quote that is not closed",
    "\\": "a backslash at its end",
}


class Wildcard(str):
    """A word with `*` or `?` in it, as it stands if nothing matches. No other such character in it was quoted."""


class Command:
    def __init__(self) -> None:
        self.assignments: dict[str, str] = {}
        self.words: list[str] = []
        self.redirections: list[list[str]] = []  # operator and target; for "<<" and "<<-", the document itself


Pipeline = tuple[str, list[Command]]  # with what joins it to the one before: ";", "&&" or "||"


def parse(source: str) -> list[Pipeline]:
    return _Parser(source).parse()


class _Parser:
    def __init__(self, source: str) -> None:
        self._source = source
        self._position = 0
        self._limit = LONGEST_SCRIPT
        self._awaited: list[tuple[list[str], bool]] = []  # here-documents, and whether each is quoted

    def parse(self) -> list[Pipeline]:
        pipelines: list[Pipeline] = []
        joint, command = ";", Command()
        while True:
            kind, text = self._next()
            if kind == "word":
                if command.words or "=" not in text:
                    command.words.append(_word(text))
                elif _ASSIGNMENT.match(text) and "~" not in text:
                    name, _, command.assignments[name] = _unquoted(text).partition("=")
                else:
                    raise UnprovedError("it sets a variable in an unusual way")
                continue
            if kind == "redirection":
                command.redirections.append(self._redirection(text))
                continue
            if text == "|&":
                raise UnprovedError("it uses |&")
            if command.words:
                if joint == "|":
                    pipelines[-1][1].append(command)
                else:
                    pipelines.append((joint, [command]))
                joint, command = text if text in ("|", "&&", "||") else ";", Command()
            elif command.assignments:
                raise UnprovedError("it sets a variable")
            elif command.redirections or (text != "\n" and (text or joint != ";")):
                raise UnprovedError("a command is missing beside an operator")
            if text in ("\n", ""):
                self._read_documents()
            if not text:
                return pipelines

    def _next(self) -> tuple[str | None, str]:
        token = _TOKEN.match(self._source, self._position, self._limit + 1)
        assert token and token.lastgroup
        self._position = token.end()
        kind, text = token.lastgroup, token[token.lastgroup]
        if self._position > self._limit:
            raise UnprovedError(f"it is longer than {LONGEST_SCRIPT >> 10} KiB, here-documents aside")
        if kind == "other" and text:
            raise UnprovedError(f"it uses {_SYNTAX[text]}{_substituted(self._source[token.end() - 1 : self._limit])}")
        # Bash joins continued lines first, so the two halves of `2>` or `>&` may lie on either side of one.
        if kind != "operator" and "\\\n" in text and self._source.startswith(("<", ">"), self._position):
            raise UnprovedError("it continues a line inside a redirection")
        return kind, text

    def _redirection(self, operator: str) -> list[str]:
        kind, text = self._next()
        if kind != "word":
            raise UnprovedError(f"its redirection {shown(operator)} has no plain target")
        if "<<" in operator and "~" in text:
            raise UnprovedError("it uses ~ in an unusual place")
        redirection = [operator, _unquoted(text) if "<<" in operator else _word(text)]
        if operator.endswith(("<<", "<<-")) and not operator.endswith("<<<"):
            if not redirection[1].isprintable() or not redirection[1] or "\n" in text:
                raise UnprovedError("a here-document has an unusual delimiter")
            self._awaited.append((redirection, text != redirection[1]))
            if len(self._awaited) > 8:
                raise UnprovedError("one line has many here-documents")
        return redirection

    def _read_documents(self) -> None:
        for redirection, quoted in self._awaited:
            operator, delimiter = redirection
            start = self._position
            end, self._position = self._find_line(delimiter, indented=operator.endswith("-"))
            self._limit += self._position - start
            body = self._source[start:end]
            if not quoted and any(special in body for special in "$`\\"):
                raise UnprovedError("a here-document has expansions or escapes")
            if "\x01" in body or "\x7f" in body:  # bash marks quoted text with these, and not all versions undo it
                raise UnprovedError("a here-document has control characters")
            redirection[1] = re.sub(r"(?m)^\t+", "", body) if operator.endswith("-") else body
        self._awaited.clear()

    def _find_line(self, line: str, *, indented: bool) -> tuple[int, int]:
        """Where the next such line starts, and where the one after it does."""
        source, start = self._source, self._position - 1  # from the newline before the document
        if indented:
            if found := re.compile(rf"(?m)^\t*+{re.escape(line)}$\n?").search(source, self._position):
                return found.span()
        elif (at := source.find(f"\n{line}\n", start)) >= 0:
            return at + 1, at + len(line) + 2
        elif source.endswith(f"\n{line}", start):
            return len(source) - len(line), len(source)
        raise UnprovedError("a here-document is not closed")


def _substituted(rest: str) -> str:
    """The program in the next command substitution, for the reason's sake."""
    inner = re.search(r"(?:\$\(|`) *+([\w./-]++)", rest) if rest[0] in '$`"' else None
    return f" (which runs {shown(inner[1])})" if inner else ""


def _word(text: str) -> str:
    word = _unquoted(text)
    if text == "[" or not _SPECIAL.search(text):
        return word
    bare = _QUOTED.sub(lambda piece: "" if piece[0] == "\\\n" else "'", text)
    if "[" in bare:
        raise UnprovedError("it uses a wildcard or a test in brackets")
    if "{" in bare and ("," in bare or ".." in bare):
        raise UnprovedError("it uses braces")
    if bare == "~" or bare.startswith("~/"):
        word = ENVIRONMENT["HOME"] + word[1:]
    elif "~" in bare and (bare[0] == "~" or "=" in bare):
        raise UnprovedError("it uses ~ in an unusual place")
    if not (wildcards := bare.count("*") + bare.count("?")):
        return word
    if wildcards != word.count("*") + word.count("?") or "[" in word or "\\" in word:
        raise UnprovedError("it uses a wildcard with quoted special characters")
    return Wildcard(word)


def _unquoted(word: str) -> str:
    return _QUOTED.sub(_unquoted_piece, word)


def _unquoted_piece(piece: re.Match[str]) -> str:
    single, double, escaped = piece.groups()
    if double and "\\" in double:
        return _ESCAPED.sub(lambda escape: escape[1] or "", double)
    return single or double or escaped or ""
