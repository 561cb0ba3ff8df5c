"""The forms of tr: ASCII characters, ranges and the two cases, translated or deleted."""

import re
import string

from workstead._runtime.router.form import Call, UnprovedError, shown

_MEMBER = re.compile(r"\\[\\nrt]|[ -,.-Z\]-~]-[ -,.-Z\]-~]|[ -,.-Z\]-~]|-\Z")
_ESCAPES = {"\\\\": "\\", "\\n": "\n", "\\r": "\r", "\\t": "\t"}
_CASES = {"[:lower:]": string.ascii_lowercase, "[:upper:]": string.ascii_uppercase}


def check_tr(call: Call) -> None:
    sets_of(call.operands)
    call.reads_input = True


def sets_of(words: list[str]) -> tuple[str, str | None]:
    """The characters to replace and those to put for them, or None to delete them."""
    if len(words) != 2 or words[1].startswith("-") or (words[0].startswith("-") and words[0] != "-d"):
        raise UnprovedError("tr with anything but two sets, or -d and one, is not on the allow-list")
    if words[0] == "-d":
        return _members(words[1]), None
    if words[0] in _CASES and words[1] in _CASES:
        return _CASES[words[0]], _CASES[words[1]]
    old, new = _members(words[0]), _members(words[1])
    return old, new.ljust(len(old), new[-1])[: len(old)]


def _members(text: str) -> str:
    pieces = _MEMBER.findall(text)
    is_backwards = any(len(piece) == 3 and piece[0] > piece[2] for piece in pieces)
    if not text or "".join(pieces) != text or is_backwards:
        raise UnprovedError(f"tr with the set {shown(text)} is not on the allow-list")
    return "".join(
        "".join(map(chr, range(ord(piece[0]), ord(piece[2]) + 1))) if len(piece) == 3 else _ESCAPES.get(piece, piece)
        for piece in pieces
    )
