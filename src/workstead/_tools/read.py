"""The `read` tool."""

import codecs
import io
from collections.abc import Iterator
from itertools import count as numbers

from workstead._tools.content import HEAD_BYTES, image_type, require_text
from workstead._tools.limits import LINE_LIMIT, LINES_LIMIT, counted, fitting, paging
from workstead._tools.names import shown, understood
from workstead._tools.result import Image, ToolResult
from workstead._tools.tool import Call, Tool, ToolError, count, object_of, path_to

IMAGE_LIMIT = 3_750_000  # 5 MB once it is in base64

_PIECE = 1 << 16
_LONG_LINE_LIMIT = 40_000  # for the line that a call asks to see more of


def read(call: Call, path: str, offset: int, limit: int, column: int) -> ToolResult:
    view = call.door.reading()
    spot = view.locate(understood(view, path))
    name, size = shown(spot.given), spot.node.size
    file: io.BufferedReader = io.BufferedReader(view.open(spot), _PIECE)
    with file:
        head = file.read(HEAD_BYTES)
        if media_type := image_type(head):
            return _image(name, size, media_type, head + file.read(IMAGE_LIMIT))
        require_text(head, name, size)
        if head in (b"", codecs.BOM_UTF8):
            return ToolResult(f"[{name} is empty.]")
        file.seek(len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0)
        skipped = _skip_lines(file, offset - 1)
        if not file.peek(1):
            raise ToolError(f"offset={offset} is past the end: {name} has {counted(skipped, 'line')}.")
        lines, more = fitting(_numbered(file, offset, column), limit)
    last = offset + len(lines) - 1
    if any("\ufffd" in line for line in lines):
        lines.append("[\ufffd may stand for bytes that are not UTF-8. edit keeps them; write would lose them.]")
    if b"\r" in head[:-1] and b"\n" not in head:
        lines.append("[Its lines end in a lone CR, so they show as one. To part them: tr '\\r' '\\n' < FILE > COPY]")
    if more:
        lines.append(f"[Showing lines {offset}-{last} of a file of {size:,} bytes. Continue with offset={last + 1}.]")
    return ToolResult("\n".join(lines))


def _image(name: str, size: int, media_type: str, data: bytes) -> ToolResult:
    if len(data) > IMAGE_LIMIT:
        raise ToolError(f"{name} is an image of {size:,} bytes, and the limit is {IMAGE_LIMIT:,}. Read a smaller copy.")
    return ToolResult(f"[{name} is an image: {media_type}, {size:,} bytes.]", images=[Image(media_type, data)])


def _skip_lines(file: io.BufferedReader, wanted: int) -> int:
    """Move past that many lines, or to the end. Returns how many there were."""
    skipped, unfinished = 0, False
    while skipped < wanted:
        piece = file.read(_PIECE)
        if not piece:
            return skipped + unfinished
        *lines, rest = piece.split(b"\n", min(wanted - skipped, _PIECE))
        skipped, unfinished = skipped + len(lines), bool(rest)
        if skipped == wanted:
            file.seek(-len(rest), io.SEEK_CUR)
    return skipped


def _numbered(file: io.BufferedReader, first: int, column: int) -> Iterator[str]:
    for number in numbers(first):
        if not file.peek(1):
            return
        start = column - 1 if number == first else 0
        most = _LONG_LINE_LIMIT if start else LINE_LIMIT
        kept, length = "", 0
        for piece in _next_line(file):
            kept += piece[max(0, start - length) : max(0, start + most - length)]
            length += len(piece)
        if start and not kept:
            raise ToolError(f"column={column} is past the end: line {number} has {counted(length, 'character')}.")
        if rest := length - start - len(kept):
            kept += f"… [{rest:,} more characters: continue with offset={number}, column={start + most + 1}]"
        yield f"{number:>6}\t{kept}"


def _next_line(file: io.BufferedReader) -> Iterator[str]:
    """One line in pieces, without its ending."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    while (piece := file.readline(_PIECE)) and not piece.endswith(b"\n"):
        if piece.endswith(b"\r") and file.peek(1).startswith(b"\n"):
            piece = piece[:-1]
        yield decoder.decode(piece)
    yield decoder.decode(piece[:-1].removesuffix(b"\r"), final=True)


TOOL = Tool(
    "read",
    "Read a text file, or look at a PNG, JPEG, GIF or WebP image. Each line comes after its number and a tab, which "
    "are not part of the file. A long file comes in pages, and the last line says how to continue.",
    object_of(
        {"path": path_to("The file")},
        {
            **paging("lines", LINES_LIMIT),
            "column": count("Only to see more of a line that was cut: the character to start at, from 1.", 1),
        },
    ),
    read,
    read_only=True,
)
