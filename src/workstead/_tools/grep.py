"""The `grep` tool."""

import re
from contextlib import suppress
from itertools import groupby

from workstead._fs import search
from workstead._tools.content import require_text
from workstead._tools.find import SKIPPED, SKIPPED_NOTE
from workstead._tools.limits import clipped, page, paging
from workstead._tools.names import shown, understood, understood_glob
from workstead._tools.result import ToolResult
from workstead._tools.tool import Call, Tool, flag, object_of, path_to, string

_WIDTH = 400


def grep(
    call: Call,
    pattern: str,
    path: str,
    include: str | None,
    ignore_case: bool,
    literal: bool,
    files_only: bool,
    offset: int,
    limit: int,
) -> ToolResult:
    view = call.door.reading()
    top = view.locate(understood(view, path))
    if top.node.is_file:
        require_text(next(view.read(top), b""), shown(top.given), top.node.size)
    wanted = understood_glob(include) if include else None
    matches = search.grep(
        view, pattern, top.given, include=wanted, ignore_case=ignore_case, literal=literal, skip_directories=SKIPPED
    )
    if files_only:
        lines = (shown(name) for name, _ in groupby(match.path for match in matches))
    else:
        source = re.escape(pattern) if literal else pattern
        lines = (f"{shown(name)}:{number}:{_excerpt(text, source, ignore_case)}" for name, number, text in matches)
    empty = f"[No matches. Binary and UTF-16 files are skipped. {SKIPPED_NOTE}]"
    if not literal and "\\|" in pattern:
        empty += "\n[Here \\| matches a bar. For alternatives, write a|b.]"
    if not pattern.isascii():
        empty += "\n[A file may encode accents another way, as in Latin-1. Try .{1,2} for each letter that has one.]"
    plural = "files" if files_only else "matches"
    narrower = "narrow the pattern, path or include"
    return ToolResult(page(lines, offset, limit, plural=plural, empty=empty, narrower=narrower))


def _excerpt(line: str, source: str, ignore_case: bool) -> str:
    """The line, or if it is long the part that matched."""
    if len(line) <= _WIDTH:
        return line
    import regex

    found = None
    with suppress(regex.error, TimeoutError, MemoryError):
        found = regex.search(source, line, regex.IGNORECASE if ignore_case else 0, timeout=0.1)
    start = found.start() if found else 0
    where = f", and the match is at column {start + 1}" if found else ""
    return f"{clipped(line, _WIDTH, start)} [the line has {len(line):,} characters{where}]"


TOOL = Tool(
    "grep",
    f"Search the text of files, and get each matching line as path:number:text. {SKIPPED_NOTE}",
    object_of(
        {"pattern": string("A regular expression in Python's syntax, matched within one line.", minLength=1)},
        {
            "path": path_to("The directory or file to search", default="."),
            "include": string("Search only the files that match this glob, such as *.py or src/**/*.{js,ts}."),
            "ignore_case": flag("Match upper and lower case alike."),
            "literal": flag("Take the pattern as plain text."),
            "files_only": flag("List only the paths of the files that match."),
            **paging("results", 100),
        },
    ),
    grep,
    read_only=True,
)
