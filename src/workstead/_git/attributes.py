"""`.gitattributes`. Line ends are converted; filters, which are programs, and the rarer conversions are refused."""

import re
from collections.abc import Container, Iterable

from workstead._fs.paths import to_text
from workstead._git.call import Call
from workstead._git.forms import UnsupportedError
from workstead._git.rules import Read, Rules

_SET, _UNSET = b"set", b"unset"
_CONVERTING = (b"text", b"crlf", b"eol", b"filter", b"ident", b"working-tree-encoding")
_LONE_RETURN = re.compile(rb"\r(?!\n)")
_CONTROLS = bytes({*range(32), 127} - {*b"\b\t\n\x0c\r\x1b"})

States = dict[bytes, bytes | None]


class Attributes(Rules):
    def __init__(self, call: Call, settings: Container[str], read: Read, elsewhere: bytes) -> None:
        self._call = call
        self._settings = settings
        self._macros: dict[bytes, tuple[bytes, ...]] = {b"binary": (b"-diff", b"-merge", b"-text")}
        super().__init__(read, b".gitattributes", elsewhere)
        if self._elsewhere:
            call.doubt("attributes from outside the tree may rank differently")

    def converts(self, path: bytes) -> bool:
        """Whether a file's line ends may differ between the working tree and the repository."""
        return self._line_ends(path)[0] is not None

    def to_repository(self, path: bytes, data: bytes, indexed: bytes) -> bytes:
        """`indexed` is the content that the index has for it."""
        text, wants_crlf = self._line_ends(path)
        if text is None or (text == b"auto" and _seems_binary(data)):
            return data
        if wants_crlf or b"\r\n" in data:
            self._call.doubt("git warns when it converts line ends")
        # `auto` leaves alone a file that was committed with them.
        return data if text == b"auto" and b"\r\n" in indexed else data.replace(b"\r\n", b"\n")

    def to_worktree(self, path: bytes, data: bytes) -> bytes:
        try:
            text, wants_crlf = self._line_ends(path)
        except UnsupportedError:
            if not self._call.is_last_resort:
                raise
            self._call.doubt("files with a filter, an encoding or the ident attribute were written as they are stored")
            return data
        if not wants_crlf or (text == b"auto" and (b"\r" in data or _seems_binary(data))):
            return data
        self._call.doubt("git may warn when it converts line ends")
        return re.sub(rb"(?<!\r)\n", b"\r\n", data)

    def may_convert_unchanged(self, files: Iterable[bytes]) -> bool:
        """Whether git's view of a file that equals the index could depend on when it last looked at it.

        `files` are the attribute files. `text=auto` leaves such a file alone, and so does an `eol=lf` beside it.
        """
        for rule in (rule for path in files for rule in self._parse(self._read(path) or b"")):
            states = self._states(reversed(rule.says))
            converting = {(name, states[name]) for name in _CONVERTING if states.get(name) not in (None, _UNSET)}
            if converting not in (set(), {(b"text", b"auto")}, {(b"text", b"auto"), (b"eol", b"lf")}):
                return True
        return False

    def changes_diff(self, path: bytes) -> bool:
        return self._of(path).get(b"diff") is not None

    def _line_ends(self, path: bytes) -> tuple[bytes | None, bool]:
        """`set`, `auto` or None for no conversion; and whether the working tree has CRLF."""
        states = self._of(path)
        driver = f"filter.{to_text(states.get(b'filter') or b'')}."
        has_filter = any(driver + part in self._settings for part in ("clean", "smudge", "process", "required"))
        if has_filter or any(states.get(name) not in (None, _UNSET) for name in (b"ident", b"working-tree-encoding")):
            raise UnsupportedError(f"{to_text(path)} has a filter, an encoding or the ident attribute")
        text = states.get(b"text") or states.get(b"crlf") or (_SET if states.get(b"eol") in (b"lf", b"crlf") else None)
        if text not in (_SET, b"auto", b"input"):
            return None, False
        return text, states.get(b"eol") == b"crlf"

    def _of(self, path: bytes) -> States:
        return self._states(word for rule in self._matching(path, False) for word in reversed(rule.says))

    def _states(self, words: Iterable[bytes]) -> States:
        """Of `words`, the first to name an attribute decides it."""
        states: States = {}
        waiting = list(words)[::-1]
        while waiting:
            word = waiting.pop()
            name, _, value = word.lstrip(b"-!").partition(b"=")
            if name not in states:
                states[name] = None if word.startswith(b"!") else _UNSET if word.startswith(b"-") else value or _SET
                waiting += self._macros.get(name, ()) if states[name] == _SET else ()
        return states

    def _parse_line(self, line: bytes) -> tuple[bytes, tuple[bytes, ...]]:
        pattern, *words = line.split() or [b""]
        if pattern.startswith(b"#"):
            return b"", ()
        if pattern.startswith((b'"', b"[attr]", b"!")) or not all(
            re.match(rb"[-!]?[\w.][\w.-]*(=|$)", w) for w in words
        ):
            self._call.doubt("an attributes file has macros or unusual lines")
        if pattern.startswith(b"[attr]"):
            self._macros[pattern.removeprefix(b"[attr]")] = tuple(words)
            return b"", ()
        return pattern, tuple(words)


def _seems_binary(data: bytes) -> bool:
    controls = len(data) - len(data.removesuffix(b"\x1a").translate(None, _CONTROLS)) - data.endswith(b"\x1a")
    printable = len(data) - controls - data.count(b"\n") - data.count(b"\r")
    return b"\0" in data or bool(_LONE_RETURN.search(data)) or printable >> 7 < controls
