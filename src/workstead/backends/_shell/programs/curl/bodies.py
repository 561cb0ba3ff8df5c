"""What `-d` and its kin, and `-F`, send."""

import os
import re
from collections.abc import Iterator
from urllib.parse import quote_plus

from workstead._egress.client import Body
from workstead.backends._shell.programs.curl.failure import misused, unsupported
from workstead.backends._shell.programs.curl.files import Files, raw

DATA_OPTIONS = ("--data", "--data-raw", "--data-binary", "--data-urlencode", "--json")
FORM_OPTIONS = ("--form", "--form-string")

_WORD = r'\s*(?:"((?:[^"\\]|\\.)*)"\s*|([^;]*))'
_ATTRIBUTE = re.compile(rf";\s*(?:type=\s*([\w.+-]+/[\w.+-]+(?:;\s*charset=[\w-]+)?)\s*|filename={_WORD})", re.DOTALL)
_TYPES = {
    ".gif": "image/gif",
    ".htm": "text/html",
    ".html": "text/html",
    ".jpeg": "image/jpeg",
    ".jpg": "image/jpeg",
    ".pdf": "application/pdf",
    ".png": "image/png",
    ".svg": "image/svg+xml",
    ".txt": "text/plain",
    ".xml": "application/xml",
}


def data_of(options: list[tuple[str, str]], files: Files) -> bytes:
    data = bytearray()
    for number, (option, value) in enumerate(options):
        if number and option != "--json":
            data += b"&"
        if option == "--data-urlencode":
            data += _urlencoded(value, files)
        elif value.startswith("@") and option != "--data-raw":
            data += files.read(value[1:]).translate(None, b"\r\n\0" if option == "--data" else b"")
        else:
            data += raw(value)
    return bytes(data)


def _urlencoded(value: str, files: Files) -> bytes:
    name, mark, rest = value.partition("=" if "=" in value else "@")
    if not mark:
        return quote_plus(raw(value)).encode()
    content = files.read(rest) if mark == "@" else raw(rest)
    if mark == "@" and not content:
        return b""
    return raw(f"{name}=" if name else "") + quote_plus(content).encode()


def form_of(options: list[tuple[str, str]], files: Files, content_type: bytes | None) -> Body:
    boundary = b"-" * 24 + os.urandom(8).hex().encode()
    parts = []
    for option, field in options:
        head, content = _part(field, files, is_literal=option == "--form-string")
        parts += [Body.of(b"--%s\r\n%s\r\n" % (boundary, raw(head))), content, Body.of(b"\r\n")]
    parts.append(Body.of(b"--%s--\r\n" % boundary))

    def pieces() -> Iterator[bytes]:
        for part in parts:
            yield from part.pieces()

    content_type = b"%s; boundary=%s" % (content_type or b"multipart/form-data", boundary)
    return Body(pieces, sum(part.size or 0 for part in parts), content_type)


def _part(field: str, files: Files, *, is_literal: bool) -> tuple[str, Body]:
    name, equals, value = field.partition("=")
    if not equals:
        raise misused("option -F: a field is name=content, name=@file or name=<file")
    mark = value[:1] if value[:1] in ("@", "<") and not is_literal else ""
    word, kind, filename = (value, None, None) if is_literal else _attributes(value[len(mark) :], mark)
    if mark == "<":
        filename = None
    elif mark == "@" and filename is None:
        filename = word.rpartition("/")[2]
    if filename is not None and kind is None:
        kind = _type_of(filename) or (_type_of(word) if mark else None)
        kind = kind or ("application/octet-stream" if mark and word != "-" else None)
    head = "Content-Disposition: form-data" + (f'; name="{_escaped(name)}"' if name else "")
    head += "\r\n" if filename is None else f'; filename="{_escaped(filename)}"\r\n'
    return head + (f"Content-Type: {kind}\r\n" if kind else ""), files.source(word) if mark else Body.of(raw(word))


def _attributes(text: str, mark: str) -> tuple[str, str | None, str | None]:
    """The content or the path, its type, and its file name."""
    first = re.match(_WORD, text, re.DOTALL)
    assert first is not None
    if (mark == "@" and "," in (first[2] or "")) or (not mark and text.startswith("(")):
        raise unsupported("-F with several files or nested parts in one field")
    kind, filename, position = None, None, first.end()
    while position < len(text):
        if not (found := _ATTRIBUTE.match(text, position)):
            raise unsupported("-F with anything after `;` but type= and filename= (--form-string sends text as it is)")
        kind, filename = (found[1], filename) if found[1] else (kind, _unquoted(found[2], found[3]))
        position = found.end()
    return _unquoted(first[1], first[2]), kind, filename


def _unquoted(quoted: str | None, bare: str) -> str:
    return bare.strip(" \t\r\n") if quoted is None else re.sub(r'\\([\\"])', r"\1", quoted)


def _type_of(name: str) -> str | None:
    return _TYPES.get(name[name.rfind(".") :].lower())


def _escaped(name: str) -> str:
    return name.replace('"', "%22").replace("\r", "%0D").replace("\n", "%0A")
