"""Paths as a model writes and reads them.

A name that plain text cannot carry is shown in bash's `$'...'` quoting, which tools and commands both take back.
"""

import re
import unicodedata

from workstead._fs.paths import HOME, WORKSPACE, to_bytes, to_text
from workstead._fs.view import View
from workstead._tools.tool import ToolError

_ESCAPES = {b"\\": b"\\\\", b"'": b"\\'", b"\n": b"\\n", b"\r": b"\\r", b"\t": b"\\t"}
_UNESCAPES = {escape: byte for byte, escape in _ESCAPES.items()}
_ESCAPE = re.compile(rb"\\(?:x[0-9a-fA-F]{2}|[\\'nrt])")
_QUOTED = re.compile(rb"\$'((?:[^\\']|%s)+)'" % _ESCAPE.pattern)
_UNPRINTABLE = ("Cc", "Cs", "Zl", "Zp")  # controls, bytes that are not UTF-8, and Unicode's own line breaks
_LIKE_A_SPACE = "\u00a0\u2007\u202f"  # macOS names screenshots with the last, and a model would type a plain one
_PLAIN_PART_OF_GLOB = re.compile(r"\\.|\[[^]]*\]|([^][{},*?\\/]+)")


def understood(view: View, path: str) -> bytes:
    """The path that a model means. A backslash is a separator, unless a name that contains it exists.

    macOS stores an accent apart from its letter, which a model cannot see. So a missing name may stand for that form.
    """
    names: list[bytes] = []
    for name in to_bytes(path).split(b"/"):
        if quoted := _QUOTED.fullmatch(name):
            names.append(_ESCAPE.sub(_unescaped, quoted[1]))
        elif b"\\" in name and _exists(view, b"/".join([*names, name])):
            names.append(name)
        else:
            parts = name.split(b"\\")
            if not names and len(parts) > 1 and re.fullmatch(rb"[A-Za-z]:", parts[0]):
                raise ToolError("There are no drive letters here. Give a path relative to /workspace, or absolute.")
            if not names and parts[0] == b"~":
                parts[0] = HOME
            for part in parts:
                names.append(part if part.isascii() else _as_stored(view, names, part))
    return b"/".join(names)


def _as_stored(view: View, folder: list[bytes], name: bytes) -> bytes:
    apart = to_bytes(unicodedata.normalize("NFD", to_text(name)))
    forms = (name, apart) if apart != name else ()
    return next((form for form in forms if _exists(view, b"/".join([*folder, form]))), name)


def understood_glob(pattern: str) -> str:
    """As in a path, a backslash is a separator, except that it still escapes brackets, braces and itself."""
    pattern = re.sub(r"\\([][{}()\\ ])?", lambda found: found[0] if found[1] else "/", pattern)
    pattern = _PLAIN_PART_OF_GLOB.sub(_in_both_forms, pattern)
    return to_text(HOME) + pattern[1:] if pattern.startswith("~/") else pattern


def _in_both_forms(part: re.Match[str]) -> str:
    apart = unicodedata.normalize("NFD", part[0])
    return f"{{{part[0]},{apart}}}" if part[1] and apart != part[0] else part[0]


def shown(path: str | bytes) -> str:
    """A path on one line of valid text, which `understood` turns back into the same path."""
    text = path if isinstance(path, str) else to_text(path)
    return "/".join(name if _is_plain(name) else f"$'{''.join(map(_escaped, name))}'" for name in text.split("/"))


def shown_briefly(path: str | bytes) -> str:
    """An absolute path, made relative if it lies beneath /workspace."""
    return shown(path).removeprefix(to_text(WORKSPACE) + "/")


def _is_plain(name: str) -> bool:
    if name == "~" or name.startswith("$'") or "\\" in name or name != name.strip():
        return False
    return name.isprintable() or not any(map(_is_unreadable, name))


def _is_unreadable(character: str) -> bool:
    return character in _LIKE_A_SPACE or unicodedata.category(character) in _UNPRINTABLE


def _escaped(character: str) -> str:
    data = character.encode("utf-8", "surrogateescape")
    if data in _ESCAPES:
        return _ESCAPES[data].decode()
    return "".join(f"\\x{byte:02x}" for byte in data) if _is_unreadable(character) else character


def _unescaped(escape: re.Match[bytes]) -> bytes:
    return _UNESCAPES.get(escape[0]) or bytes([int(escape[0][2:], 16)])


def _exists(view: View, path: bytes) -> bool:
    try:
        return view.locate(path, follow=False).found is not None
    except OSError:
        return False
