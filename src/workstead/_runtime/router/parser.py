"""A strict parser for the part of bash in which every word is a constant. It declines all the rest."""

import re

from workstead._runtime.router.form import UnprovedError, shown

LONGEST_SCRIPT = 64 * 1024  # here-documents aside; it keeps every command within Linux's limits on arguments

_TOKEN = re.compile(
    r"""(?:[ \t]|\\\n)*+(?:\#[^\n]*+)?+
    (?: (?P<redirection> [0-9]*+(?:<<[<-]?|<[&>]?|>[>&|]?) | &>>? )
      | (?P<operator> &&|\|[|&]?|[;\n] )
      | (?P<word> (?: [^ \t\n|&;<>()'"\\$`*?\[{] | '[^']*+' | \\.
                    | "(?: [^"\\$`] | \\. | \$(?=["\ |/)]|\\[^\n]) )*+" )++ )
      | (?P<other> .|\Z ) )""",
    re.VERBOSE | re.DOTALL,
)
_QUOTED = re.compile(r"""'([^']*)'|"((?:[^"\\]|\\.)*+)"|\\\n|\\(.)|(~)""", re.DOTALL)
_ESCAPED = re.compile(r"""\\\n|\\([$`"\\])""")

_SYNTAX = {
    "$": "a variable or a substitution",
    "`": "a command substitution",
    "*": "a wildcard",
    "?": "a wildcard",
    "[": "a wildcard or a test in brackets",
    "{": "braces",
    "(": "parentheses",
    ")": "parentheses",
    "&": "a background job",
    '"': "a variable or a substitution in double quotes, or a quote that is not closed",
    "'": "a quote that is not closed",
    "\\": "a backslash at its end",
}


class Command:
    def __init__(self) -> None:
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
                if not command.words and "=" in text:
                    raise UnprovedError("it sets a variable")
                command.words.append(_unquoted(text))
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
            raise UnprovedError(f"it uses {_SYNTAX[text]}")
        # Bash joins continued lines first, so the two halves of `2>` or `>&` may lie on either side of one.
        if kind != "operator" and "\\\n" in text and self._source.startswith(("<", ">"), self._position):
            raise UnprovedError("it continues a line inside a redirection")
        return kind, text

    def _redirection(self, operator: str) -> list[str]:
        kind, text = self._next()
        if kind != "word":
            raise UnprovedError(f"its redirection {shown(operator)} has no plain target")
        redirection = [operator, _unquoted(text)]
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
        source, position = self._source, self._position
        while (found := source.find(line, position)) >= 0:
            start = source.rfind("\n", 0, found) + 1
            position = source.find("\n", found) + 1 or len(source)
            candidate = source[start:position].removesuffix("\n")
            if (candidate.lstrip("\t") if indented else candidate) == line:
                return start, position
        raise UnprovedError("a here-document is not closed")


def _unquoted(word: str) -> str:
    return _QUOTED.sub(_unquoted_piece, word)


def _unquoted_piece(piece: re.Match[str]) -> str:
    single, double, escaped, tilde = piece.groups()
    if tilde:
        raise UnprovedError("it uses ~")
    if double and "\\" in double:
        return _ESCAPED.sub(lambda escape: escape[1] or "", double)
    return single or double or escaped or ""
