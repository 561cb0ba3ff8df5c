"""Tell text from other content by a file's first bytes, and turn a model's text into bytes."""

import codecs
import re

from workstead._tools.tool import ToolError

HEAD_BYTES = 8192
WRITE_LIMIT = 50_000_000

_IMAGES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a.{0,8}[\x00-\x08\x80-\xff]",  # its signature alone could be the start of a text
    "image/webp": rb"RIFF.{4}WEBPVP8",
}
# UTF-32 first: its little-endian mark begins with UTF-16's.
_WIDE = {"UTF-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "UTF-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)}


def image_type(head: bytes) -> str | None:
    return next((media_type for media_type, magic in _IMAGES.items() if re.match(magic, head, re.DOTALL)), None)


def require_text(head: bytes, name: str, size: int) -> None:
    for encoding, marks in _WIDE.items():
        if head.startswith(marks):
            raise ToolError(
                f"{name} is {encoding} text, and this tool works on UTF-8. "
                f"Convert it with a command first: iconv -f {encoding} -t UTF-8 FILE > COPY"
            )
    if b"\0" in head[:HEAD_BYTES]:
        raise ToolError(
            f"{name} is a binary file of {size:,} bytes (or UTF-16 with no byte order mark), and this tool works on "
            "UTF-8 text. Use a command on it, such as file, od or iconv."
        )


def is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def encoded(text: str, what: str) -> bytes:
    require_size(len(text), what)
    try:
        data = text.encode()
    except UnicodeEncodeError as error:
        raise ToolError(f"{what} has half of a surrogate pair at character {error.start + 1}. Remove it.") from None
    require_size(len(data), what)
    return data


def require_size(size: int, what: str) -> None:
    if size > WRITE_LIMIT:
        raise ToolError(f"{what} is over 50 MB, the most that one call writes. Use a command, or smaller files.")
