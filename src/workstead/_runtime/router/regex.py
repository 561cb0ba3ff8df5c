"""The POSIX regular expressions that mean the same to GNU as to the engine, which translates them to Rust's."""

from workstead._runtime.router.form import UnprovedError, is_count, shown

CLASSES = ("alnum", "alpha", "digit", "lower", "space", "upper")
_ESCAPED_LITERALS = ".*[]^$\\/"
_OPERATORS = "(){}|+?"  # bare in an extended expression, escaped in a basic one
_RANGES = ("0123456789", "abcdefghijklmnopqrstuvwxyz", "ABCDEFGHIJKLMNOPQRSTUVWXYZ")
_LONGEST, _MOST_REPEATS = 1000, 99


class Regex:
    """Raises `UnprovedError` for an expression outside the grammar.

    Attributes:
        needles: every match holds one of these strings. None if that cannot be said.
        uses_classes: it asks what is a letter or a space, on which the two differ beyond ASCII.
        has_choices: it has `|` or a repeated group. POSIX then takes the longest match and Rust the first. Both
            find the same lines, but not the same part of them.
        may_be_empty: it has no character that must be matched.
    """

    def __init__(self, pattern: str, *, extended: bool) -> None:
        self._pattern = pattern
        self._extended = extended
        self._position = 0
        self.groups = 0
        self.uses_classes = self.has_choices = False
        if len(pattern) > _LONGEST or "\n" in pattern:
            raise self._unproved("a newline, or this length")
        self.needles, self.may_be_empty = self._alternatives(depth=0)

    def _alternatives(self, depth: int) -> tuple[tuple[str, ...] | None, bool]:
        needles, may_be_empty = [], False
        while True:
            needle, empty, end = self._branch(depth)
            needles.append(needle)
            may_be_empty |= empty
            if end != "|":
                if (end == ")") != (depth > 0):
                    raise self._unproved("an unmatched parenthesis")
                return tuple(needles) if all(needles) else None, may_be_empty
            self.has_choices = True

    def _branch(self, depth: int) -> tuple[str, bool, str]:
        """Its longest run of certain characters, whether it may match nothing, and the operator that ended it."""
        runs, required, last, tokens = [""], 0, "start", 0
        counted = False
        while True:
            kind, text = self._token()
            if kind == "operator" and text in ("|", ")", ""):
                if not tokens:
                    raise self._unproved("an empty part")
                return max(runs, key=len), not required, text
            tokens += 1
            if last == "$":
                raise self._unproved("$ before its end")
            if kind == "operator" and text in "*+?{":
                if last not in ("literal", "set", "group"):
                    raise self._unproved("a repetition of nothing")
                optional = self._interval() == 0 if text == "{" else text != "+"
                self.has_choices |= last == "group"
                if optional:
                    required -= counted
                    runs[-1] = runs[-1][:-1]
                kind = "repeat"
            elif kind == "operator" and text == "(":
                self.groups += 1
                if depth > 8:
                    raise self._unproved("deep nesting")
                kind, counted = "group", not self._alternatives(depth + 1)[1]
                required += counted
            elif kind == "operator":
                raise self._unproved(f"a stray {text}")
            elif kind in ("^", "$") and (depth or (kind == "^" and last != "start")):
                raise self._unproved(f"{kind} away from its edge")
            elif kind in ("literal", "set"):
                required, counted = required + 1, True
            if kind == "literal":
                runs[-1] += text
            else:
                runs.append("")
            last = kind

    def _token(self) -> tuple[str, str]:
        character = self._take()
        if character == "\\":
            return self._escape(self._take())
        if character in ("", "*") or (self._extended and character in _OPERATORS):
            return "operator", character
        if character in "^$":
            return character, ""
        if character == "[":
            self._bracket()
        return ("set", "") if character in ".[" else ("literal", character)

    def _escape(self, character: str) -> tuple[str, str]:
        if not character:
            raise self._unproved("a final backslash")
        if character in _OPERATORS:
            return "literal" if self._extended else "operator", character
        if character in _ESCAPED_LITERALS:
            return "literal", character
        if character not in "sSwWb":
            raise self._unproved(f"\\{character}")
        self.uses_classes = True
        return "boundary" if character == "b" else "set", ""

    def _interval(self) -> int:
        closing = "}" if self._extended else "\\}"
        body, closed, _ = self._pattern[self._position :].partition(closing)
        self._position += len(body) + len(closing)
        least, _, most = body.partition(",")
        most = most or least
        if not (closed and is_count(least) and is_count(most) and int(least) <= int(most) <= _MOST_REPEATS):
            raise self._unproved("an unusual interval")
        return int(least)

    def _bracket(self) -> None:
        pattern = self._pattern
        start = self._position = self._position + pattern.startswith("^", self._position)
        while (character := self._take()) != "]" or self._position == start + 1:
            following = pattern[self._position : self._position + 2]
            if character == "[" and following[:1] == ":":
                name, closed, _ = pattern[self._position + 1 :].partition(":]")
                if not closed or name not in CLASSES:
                    raise self._unproved("an unusual class")
                self._position += len(name) + 3
                self.uses_classes = True
            elif not character or character in "\\[" or not character.isascii():
                raise self._unproved("an unusual bracket expression")
            elif character == "-" and self._position != start + 1 and following[:1] != "]":
                raise self._unproved("- within brackets")
            elif following[:1] == "-" and following != "-]":
                low, high = character, following[1:]
                if not any(low in span and high in span and low <= high for span in _RANGES):
                    raise self._unproved("an unusual range")
                self._position += 2
        if pattern[start] == ":" or pattern.endswith("--]", 0, self._position):
            raise self._unproved("an unusual bracket expression")

    def _take(self) -> str:
        self._position += 1
        return self._pattern[self._position - 1 : self._position]

    def _unproved(self, what: str) -> UnprovedError:
        return UnprovedError(f"the pattern {shown(self._pattern)} has {what}, which is not on the allow-list")
