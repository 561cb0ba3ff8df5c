"""Reading a window of a file, and editing one."""

import base64
import codecs
import errno
import io
import re
from collections import Counter
from typing import IO

from deepagents.backends.protocol import ReadResult
from deepagents.backends.sandbox import MAX_BINARY_BYTES, MAX_OUTPUT_BYTES
from deepagents.backends.utils import _get_backend_read_file_type, normalize_read_bounds

from workstead import Files, Workspace
from workstead._errors import InvalidArgumentError, file_error
from workstead._tools.names import shown

_SNIFFED = 8192
_MOST_EDITED = 50_000_000
_CUT = f" [… This line is cut at {MAX_OUTPUT_BYTES:,} characters. Use execute to see the rest.]"


def read(files: Files, path: str, offset: int, limit: int) -> ReadResult:
    with files.open(path, "rb") as file:
        start = file.read(_SNIFFED)
        file.seek(0)
        is_utf16 = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        if start and (_get_backend_read_file_type(path) != "text" or (b"\0" in start and not is_utf16)):
            if len(data := file.read(MAX_BINARY_BYTES + 1)) > MAX_BINARY_BYTES:
                raise InvalidArgumentError(f"Binary file exceeds maximum preview size of {MAX_BINARY_BYTES} bytes")
            return ReadResult(file_data={"content": base64.b64encode(data).decode(), "encoding": "base64"})
        # Only LF ends a line, so that the numbers are those of grep and sed.
        with io.TextIOWrapper(file, "utf-16" if is_utf16 else "utf-8-sig", "replace", newline="\n") as text:
            return _window(text, *normalize_read_bounds(offset, limit))


def _window(text: IO[str], offset: int, limit: int) -> ReadResult:
    if limit == 0:
        return ReadResult(file_data={"content": "", "encoding": "utf-8"}, no_lines_requested=True)
    lines: list[str] = []
    count = size = 0
    has_more = False
    while line := _next_line(text):
        if count >= offset:
            if has_more := bool(lines) and (len(lines) == limit or size + len(line) > MAX_OUTPUT_BYTES):
                break
            lines.append(line[:-1].removesuffix("\r") if line.endswith("\n") else line)
            size += len(line)
        count += 1
    if count == 0:
        return ReadResult(file_data={"content": "", "encoding": "utf-8"})
    if not lines:
        raise InvalidArgumentError(f"Line offset {offset} is past the end of its {count} lines")
    # The middleware drops one final newline, so a window that ends in an empty line needs one more.
    content = "\n".join(lines) + ("" if lines[-1] else "\n")
    return ReadResult(
        file_data={"content": content, "encoding": "utf-8"},
        start_line=offset + 1,
        end_line=count,
        next_offset=count if has_more else None,
        total_lines=None if has_more else count,
    )


def _next_line(text: IO[str]) -> str:
    line = rest = text.readline(MAX_OUTPUT_BYTES)
    skipped = 0
    while rest and not rest.endswith("\n"):
        rest = text.readline(MAX_OUTPUT_BYTES)
        skipped += len(rest.rstrip("\r\n"))
    return line + _CUT if skipped else line


def edit(workspace: Workspace, path: str, old: str, new: str, everywhere: bool) -> int:
    """Changes no byte outside the matches. Returns how many there were."""
    files = workspace.fs
    if not old:
        raise InvalidArgumentError("old_string is empty. Give the exact text to replace")
    if files.stat(path).size > _MOST_EDITED:
        raise file_error(errno.EFBIG, path, "over 50 MB; use execute with a program such as sed")
    data = files.read_bytes(path)
    encoding = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}.get(data[:2], "utf-8")
    errors = "surrogateescape" if encoding == "utf-8" else "surrogatepass"
    text = data.decode(encoding, errors)
    # `read` shows CRLF as LF, so either matches both.
    is_literal = "\r" in old + new
    pattern = re.compile(re.escape(old) if is_literal else r"\r?\n".join(map(re.escape, old.split("\n"))))
    spellings = Counter(match[0] for match in pattern.finditer(text))
    count = spellings.total()
    if count == 0:
        raise InvalidArgumentError("old_string was not found. Read the file, and copy the text exactly")
    if count > 1 and not everywhere:
        raise InvalidArgumentError(
            f"old_string has multiple matches ({count}). Give more of the text around it, or set replace_all"
        )
    if len(text) + count * (len(new) - len(old)) > _MOST_EDITED:
        raise file_error(errno.EFBIG, path, "the result would be over 50 MB")
    if encoding == "utf-8" and len(spellings) == 1 and b"\0" not in data:
        # The tool reads and writes in one step, so what others have changed since the read above is kept.
        change = {"old": spellings.popitem()[0], "new": new, "all": everywhere}
        if (result := workspace.tools.call("edit", {"path": shown(path), "edits": [change]})).is_error:
            raise InvalidArgumentError(result.text)
        return count
    if not is_literal and text.endswith("\r\n", 0, text.find("\n") + 1):
        new = new.replace("\n", "\r\n")
    files.write_bytes(path, pattern.sub(lambda _: new, text).encode(encoding, errors))
    return count
