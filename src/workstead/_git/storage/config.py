"""Configuration files, read and edited in place, since dulwich's writer drops comments and layout."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from workstead._errors import GitError
from workstead._git.forms import UnsupportedError

_SECTION = re.compile(r'[ \t]*\[([A-Za-z0-9.-]+)(?:[ \t]+"((?:[^"\\\n]|\\.)*+)")?\][ \t\r]*(?:[#;].*)?')
_VARIABLE = re.compile(r'[ \t]*([A-Za-z][A-Za-z0-9-]*)[ \t\r]*(?:=((?:[^"\\#;]|\\.|"(?:[^"\\]|\\.)*+")*+)(?:[#;].*)?)?')
_VALUE_PIECE = re.compile(r'"(?:[^"\\]|\\.)*+"|[ \t\r]+|(?:[^"\\ \t\r]|\\.)++')
_KEY = re.compile(r"([A-Za-z0-9-]+)(?:\.([^\n]*))?\.([A-Za-z][A-Za-z0-9-]*)")
_UNESCAPED = {"n": "\n", "t": "\t", "b": "\b", '"': '"', "\\": "\\"}


class Line(NamedTuple):
    number: int
    section: str  # with its subsection, as in a key
    key: str | None  # None for a section's header
    value: str | None  # None for a name on its own, which means true


def canonical(key: str) -> str:
    section, subsection, name = _split(key)
    return ".".join(part for part in (section.lower(), subsection, name.lower()) if part is not None)


def parse(text: str) -> Iterator[Line]:
    section = None
    for number, line in enumerate(text.removeprefix("\ufeff").split("\n")):
        if not line.strip() or line.lstrip()[0] in "#;":
            continue
        if header := _SECTION.fullmatch(line):
            section = header[1].lower() + ("" if header[2] is None else "." + re.sub(r"\\(.)", r"\1", header[2]))
            yield Line(number, section, None, None)
        elif (variable := _VARIABLE.fullmatch(line)) and section is not None:
            value = None if variable[2] is None else "".join(map(_decoded, _VALUE_PIECE.findall(variable[2].strip())))
            yield Line(number, section, f"{section}.{variable[1].lower()}", value)
        else:
            raise UnsupportedError(f"line {number + 1} of a configuration file is unusual")


def with_value(text: str, key: str, value: str) -> str:
    section, subsection, name = _split(key)
    lines, parsed, key = _lines(text), list(parse(text)), canonical(key)
    escaped = value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("\t", "\\t")
    needs_quotes = value != value.strip(" ") or re.search("[#;\r]", value)
    written = f'\t{name} = "{escaped}"' if needs_quotes else f"\t{name} = {escaped}"
    same = [line.number for line in parsed if line.key == key]
    if len(same) > 1:
        raise GitError(f"{key} has several values, and cannot be overwritten with one")
    if same:
        lines[same[0]] = written
    elif neighbours := [line.number for line in parsed if line.section == key.rpartition(".")[0]]:
        lines.insert(neighbours[-1] + 1, written)
    else:
        lines += [_header(section, subsection), written]
    return "".join(line + "\n" for line in lines)


def with_section_renamed(text: str, old: str, new: str) -> str:
    lines = _lines(text)
    for line in parse(text):
        if line.section == old and line.key is None:
            lines[line.number] = _header(*new.split(".", 1))
    return "".join(line + "\n" for line in lines)


def without(text: str, section: str, name: str | None = None) -> str:
    """Drop one variable, or with no `name` a whole section. A section left empty goes too."""
    inside = [line for line in parse(text) if line.section == section]
    doomed = {line.number for line in inside if name is None or line.key == f"{section}.{name}"}
    if doomed and all(line.key is None or line.number in doomed for line in inside):
        doomed = {line.number for line in inside}
    return "".join(line + "\n" for number, line in enumerate(_lines(text)) if number not in doomed)


def _header(section: str, subsection: str | None = None) -> str:
    return (
        f"[{section}]" if subsection is None else '[{} "{}"]'.format(section, re.sub(r'(["\\])', r"\\\1", subsection))
    )


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _split(key: str) -> tuple[str, str | None, str]:
    if not (parts := _KEY.fullmatch(key)):
        raise GitError(f"invalid key: {key}")
    return parts[1], parts[2], parts[3]


def _decoded(piece: str) -> str:
    if piece[0] in " \t\r":
        return " " * len(piece)
    try:
        return re.sub(r"\\(.)", lambda escape: _UNESCAPED[escape[1]], piece[1:-1] if piece[0] == '"' else piece)
    except KeyError:
        raise GitError("a configuration file has a bad escape") from None
