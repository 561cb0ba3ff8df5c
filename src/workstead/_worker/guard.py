"""The conditions under which the router's proof of a command holds, checked against the data as it runs.

Each check returns what is wrong, or None.
"""

import stat

Watch = tuple[tuple[str, ...], tuple[str, ...] | None, bool]  # needs, needles, whether case is ignored
# Files handed over with the command; its watch; last names that must be directories; the errors it may report.
Conditions = tuple[dict[bytes, bytes], Watch | None, set[str], set[str]]

INPUT, OUTPUT = b"/.held-input", b"/.held-output"
_MOST_OUTPUT = 1_000_000  # the engine cuts some programs' output short, a little past this
_DEEPEST = 60  # the engine refuses paths that Linux takes
# The only characters beyond ASCII that may pass for ASCII letters when case is ignored.
LOOKALIKES = {"\u0130".encode(): b"i", "\u0131".encode(): b"i", "\u017f".encode(): b"s", "\u212a".encode(): b"k"}


class Guard:
    def __init__(self, conditions: Conditions) -> None:
        self.held, self._watch, directories, self._errors = conditions
        self.held[OUTPUT] = b""
        self._directories = {name.encode() for name in directories}

    def hold(self, data: bytes, *, append: bool) -> str | None:
        self.held[OUTPUT] = self.held[OUTPUT] + data if append else data
        return "its output is too large for the isolate" if len(self.held[OUTPUT]) > _MOST_OUTPUT else None

    def check_errors(self, text: str) -> str | None:
        *lines, rest = text.split("\n")
        return "it failed, and GNU may say so in other words" if rest or not self._errors.issuperset(lines) else None

    def check_node(self, path: bytes, mode: int) -> str | None:
        if stat.S_ISDIR(mode):
            if path.count(b"/") > _DEEPEST or len(path) > 2048:
                return "it meets a very deep directory"
            return None if mode & 0o7700 == 0o700 else "it meets a directory with unusual permissions"
        if not stat.S_ISREG(mode):
            return "it meets a symbolic link"
        if path.rpartition(b"/")[2] in self._directories:
            return "it names a file where a directory is expected"
        return None if mode & 0o7400 == 0o400 else "it meets a file with unusual permissions"

    def check_content(self, data: bytes) -> str | None:
        flaw = self._watch and _flaw(data, *self._watch)
        return f"it reads data that {flaw}" if flaw else None


def _flaw(data: bytes, needs: tuple[str, ...], needles: tuple[str, ...] | None, ignore_case: bool) -> str | None:
    if "no-cr" in needs and b"\r" in data:
        return "has carriage returns"
    if "final-newline" in needs and data and not data.endswith(b"\n"):
        return "lacks a final newline"
    if "plain-spaces" in needs and (b"\v" in data or b"\f" in data):
        return "has form feeds or vertical tabs"
    if "whole-numbers" in needs and not all(map(_starts_with_a_count, data.splitlines())):
        return "has lines that do not start with a whole number"
    if data.isascii() and b"\0" not in data:
        return None
    if needles is not None and not has_any(data, needles, ignore_case):
        return None
    if b"\0" in data or not is_utf8(data):
        return "is not UTF-8 text"
    if "ascii" in needs:
        others = b"\n".join(line for line in data.split(b"\n") if not line.isascii())
        if needles is None or has_any(others, needles, ignore_case):
            return "is not ASCII, where the pattern depends on what is a letter"
    return None


def has_any(data: bytes, needles: tuple[str, ...], ignore_case: bool) -> bool:
    if not ignore_case:
        return any(needle.encode() in data for needle in needles)
    data = data.lower()
    if not data.isascii():
        for odd, letter in LOOKALIKES.items():
            data = data.replace(odd, letter) if odd[:1] in data else data
    return any(needle.lower().encode() in data for needle in needles)


def _starts_with_a_count(line: bytes) -> bool:
    number = line.lstrip(b" ").partition(b" ")[0].partition(b"\t")[0]
    return number.isdigit() and len(number) < 15


def is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True
