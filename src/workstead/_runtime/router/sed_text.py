"""The text of sed's `a`, `i` and `c`: read as GNU reads it, and written in the one way that the engine reads right."""

import re

_TEXT = re.compile(r"[ \t]*+(?:\\(?P<first>.)|(?=[^\\\n]))(?P<rest>(?:[^\\\n]|\\.)*+)(?=\n|\Z)", re.DOTALL)
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{1,2}|o[0-7]{1,3}|d[0-9]{1,3}|.|\Z)", re.DOTALL)
_CONTROLS = dict(zip("afnrtv", "\a\f\n\r\t\v", strict=True))
_BASES = {"x": 16, "o": 8, "d": 10}

_PATTERN = r"(?:\[\^?+\]?+(?:\[:[a-z]++:\]|[^\]\n])*+\]|\\.|(?!(?P={0}))[^\\\n\[])*+(?P={0})"
_PLAIN = r"(?:\\.|(?!(?P={0}))[^\\])*+(?P={0})"
# Whatever else a script holds: an address, a command with its arguments, or what lies between commands.
_OTHER = re.compile(
    "|".join(
        [
            r"[\s;0-9$,~+!{}=dDgGhHlnNpPqQxzF]++",
            r"(?:\\|(?=/))(?P<a>.)" + _PATTERN.format("a") + "[IM]*+",
            r"s(?P<s>.)" + _PATTERN.format("s") + _PLAIN.format("s") + "[0-9gpiImMe]*+",
            r"y(?P<y>.)" + _PLAIN.format("y") * 2,
            r"[:btT][ \t]*+[^\s;]*+",
            r"[#rRwW][^\n]*+",
        ]
    ),
    re.DOTALL,
)


def read_text(script: str, position: int) -> tuple[str, int] | None:
    """The text that follows a command's letter, and where it ends. None if it is missing or has a rare escape."""
    match = _TEXT.match(script, position)
    if match is None or not (raw := (match["first"] or "").strip("\n") + match["rest"]):
        return None
    pieces = _ESCAPE.split(raw)
    for index in range(1, len(pieces), 2):
        escape = pieces[index]
        if len(escape) > 1:
            code = int(escape[1:], _BASES[escape[0]])
            if not 0 < code < 0x80 or code == ord("\\"):
                return None
            pieces[index] = chr(code)
        elif escape in "cdox":  # as is the empty one
            return None
        else:
            pieces[index] = _CONTROLS.get(escape, escape)
    return "".join(pieces), match.end()


def restate(script: str) -> str:
    """Any script, with each text written anew. From the first thing that is not understood, it is left as it is."""
    pieces, position = [], 0
    while position < len(script):
        if other := _OTHER.match(script, position):
            pieces.append(other[0])
            position = other.end()
        elif script[position] in "aic" and (found := read_text(script, position + 1)):
            pieces += [script[position], "\\\n", found[0].replace("\\", "\\\\").replace("\n", "\\\n")]
            position = found[1]
        else:
            break
    return "".join(pieces) + script[position:]
