"""The conditions under which the router's proof of a script holds, checked against the data as it runs.

Each check returns what is wrong, or None.
"""

import stat

Watch = tuple[tuple[str, ...], tuple[str, ...] | None, bool]  # needs, needles, whether case is ignored
Conditions = tuple[dict[str, str], dict[str, list[Watch]], set[str], set[str]]  # as the router's `Proof` has them

HELD = b"/.held-"
_KNOWN_ERRORS = HELD + b"errors"
_NO_ERRORS = HELD + b"silence"
_MOST_OUTPUT = 1_000_000  # find and ls cut theirs short, a little past this
_DEEPEST = 60  # the engine refuses paths that Linux takes
# The only characters beyond ASCII that may pass for ASCII letters when case is ignored.
_LOOKALIKES = {"\u0130".encode(): b"i", "\u0131".encode(): b"i", "\u017f".encode(): b"s", "\u212a".encode(): b"k"}


class Guard:
    def __init__(self, conditions: Conditions) -> None:
        held, watches, directories, errors = conditions
        self.held = {path.encode(): content.encode() for path, content in held.items()}
        self._watches = {path.encode(): watch for path, watch in watches.items()}
        self._directories = {name.encode() for name in directories}
        self._errors = errors

    def hold(self, path: bytes, data: bytes, *, append: bool) -> str | None:
        if path == _KNOWN_ERRORS:
            return self.check_errors(data.decode(errors="replace"))
        if path == _NO_ERRORS:
            return "it mixes an error message into its output" if data else None
        self.held[path] = self.held.get(path, b"") + data if append else data
        return self.check_size(len(self.held[path]))

    def check_size(self, output: int) -> str | None:
        return "its output is too large for the isolate" if output > _MOST_OUTPUT else None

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

    def check_name(self, name: bytes) -> str | None:
        return "a file name has a letter with unusual cases" if any(odd in name for odd in _LOOKALIKES) else None

    def check_content(self, path: bytes, data: bytes) -> str | None:
        for watch in self._watches.get(path if path.startswith(HELD) else b"", ()):
            if flaw := _flaw(data, *watch):
                return f"it reads data that {flaw}"
        return None


def _flaw(data: bytes, needs: tuple[str, ...], needles: tuple[str, ...] | None, ignore_case: bool) -> str | None:
    if "no-cr" in needs and b"\r" in data:
        return "has carriage returns"
    if "final-newline" in needs and data and not data.endswith(b"\n"):
        return "lacks a final newline"
    if data.isascii() and b"\0" not in data:
        return None
    if needles is not None and not _has_any(data, needles, ignore_case):
        return None
    if b"\0" in data or not _is_utf8(data):
        return "is not UTF-8 text"
    if "ascii" in needs:
        others = b"\n".join(line for line in data.split(b"\n") if not line.isascii())
        if needles is None or _has_any(others, needles, ignore_case):
            return "is not ASCII, where the pattern depends on what is a letter"
    return None


def _has_any(data: bytes, needles: tuple[str, ...], ignore_case: bool) -> bool:
    if ignore_case:
        data = data.lower()
        for odd, letter in _LOOKALIKES.items():
            data = data.replace(odd, letter)
    return any((needle.lower() if ignore_case else needle).encode() in data for needle in needles)


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True
