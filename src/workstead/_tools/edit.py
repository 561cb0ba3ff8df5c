"""The `edit` tool."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from workstead._tools.content import encoded, is_utf8, require_size, require_text
from workstead._tools.diff import Changed, combined, unified
from workstead._tools.hints import why_ambiguous, why_missing
from workstead._tools.limits import counted, fitting
from workstead._tools.matching import Exact, Loose, Span
from workstead._tools.names import shown, understood
from workstead._tools.result import ToolResult
from workstead._tools.tool import Call, Tool, ToolError, flag, object_of, path_to, string

# Other writers wait for an edit, so the work of one call is bounded.
_EDITS_LIMIT = 200
_REPLACEMENTS_LIMIT = 200_000
_DIFF_LINES = 200
_DIFF_CHARACTERS = 20_000


def edit(call: Call, path: str, edits: list[dict[str, Any]]) -> ToolResult:
    target = understood(call.door.reading(), path)
    name = shown(target)
    with call.door.writing("edit", target) as view:
        spot = view.locate(target)
        require_size(spot.node.size, name)
        before = b"".join(view.read(spot))
        require_text(before, name, len(before))
        draft = _Draft(before)
        for index, one in enumerate(edits):
            try:
                draft.replace(encoded(one["old"], "old"), encoded(one["new"], "new"), one["all"])
            except ToolError as error:
                which = f"edits[{index}]" + (", tried after the edits before it" if index else "")
                raise ToolError(f"{name} was not changed. In {which}: {error}") from None
        if draft.data == before:
            raise ToolError(f"{name} was not changed: these edits leave it as it is. Make new differ from old.")
        view.write(spot, [draft.data])
    lines = [f"Edited {name}: {counted(draft.replacements, 'replacement')}."]
    if draft.matched_loosely:
        lines.append("[old matched only when line ends, trailing spaces and kinds of quote were ignored.]")
    if not all(one["new"].isascii() for one in edits) and not is_utf8(before):
        lines.append("[The new text is UTF-8, but some of this file is not: it may now mix two encodings.]")
    diff, more = fitting(unified(before, draft.data, draft.changes, _DIFF_LINES), _DIFF_LINES, _DIFF_CHARACTERS)
    lines += [f"--- {name}", f"+++ {name}", *diff]
    if more:
        lines.append("[The diff goes on, and every edit was made. Use read or grep to see the rest.]")
    return ToolResult("\n".join(lines))


class _Draft:
    """A file's bytes as the edits so far have left them."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.changes: list[Changed] = []
        self.replacements = 0
        self.matched_loosely = False

    def replace(self, old: bytes, new: bytes, everywhere: bool) -> None:
        data = self.data
        matcher = Exact(data, old) if old in data else Loose(data, old)
        spans = self._spans(matcher, old, everywhere)
        pieces: list[bytes | memoryview] = []
        changes, position, size = [], 0, len(data)
        # An edit that changes nothing but line ends is meant to change them.
        as_given = isinstance(matcher, Exact) and old != new and _ended(old, b"\n") == _ended(new, b"\n")
        forms = {ending: new if as_given else _ended(new, ending) for ending in (b"\r\n", b"\r")}
        forms[b"\n"] = _ended(new, b"\n") if isinstance(matcher, Loose) and b"\r" in old else new
        for (start, end), ending in zip(spans, _line_ends(data, spans), strict=True):
            text = forms[ending]
            if isinstance(matcher, Loose):
                text = _keeping_context(data[start:end], old, new, text)
            changes.append(Changed(start, end, len(text) - (end - start)))
            size += changes[-1].growth
            pieces += [memoryview(data)[position:start], text]
            position = end
            require_size(size, "the edited file")
        self.data = b"".join([*pieces, memoryview(data)[position:]])
        self.changes = combined(self.changes, changes)
        self.replacements += len(spans)
        self.matched_loosely |= isinstance(matcher, Loose)

    def _spans(self, matcher: Exact | Loose, old: bytes, everywhere: bool) -> list[Span]:
        room = _REPLACEMENTS_LIMIT - self.replacements
        spans = list(islice(matcher.spans(overlapping=not everywhere), room + 1 if everywhere else 11))
        if not spans:
            raise ToolError(why_missing(self.data, old))
        if len(spans) > 1 and not everywhere:
            raise ToolError(why_ambiguous(self.data, spans))
        if len(spans) > room:
            raise ToolError(f"one call makes at most {_REPLACEMENTS_LIMIT:,} replacements. Use a command such as sed.")
        return spans


def _ended(text: bytes, ending: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\n", ending)


def _line_ends(data: bytes, spans: list[Span]) -> Iterator[bytes]:
    """The ending of the line on which each span starts. A last line with none goes by the line before."""
    last, newline = data.rfind(b"\n"), -1
    lone = b"\r" if b"\r" in data else b"\n"
    for start, _ in spans:
        if newline < min(start, last):
            newline = data.find(b"\n", min(start, last))
        yield lone if last < 0 else b"\r\n" if data.endswith(b"\r", 0, newline) else b"\n"


def _keeping_context(matched: bytes, old: bytes, new: bytes, text: bytes) -> bytes:
    """`text`, but as the file spells them for the lines at either end that `old` and `new` share."""
    found, olds, news, lines = (part.splitlines(keepends=True) for part in (matched, old, new, text))
    if len(found) == len(olds) and len(lines) == len(news):
        for order in (range(min(len(olds), len(news))), range(-1, -min(len(olds), len(news)) - 1, -1)):
            for index in order:
                if olds[index] != news[index] or _is_ended(found[index]) != _is_ended(olds[index]):
                    break
                lines[index] = found[index]
    text = b"".join(lines)
    if _is_ended(old) and not _is_ended(matched):  # the file has no final newline, and gets none
        return re.sub(rb"(?:\r\n|\r|\n)\Z", b"", text)
    return text


def _is_ended(text: bytes) -> bool:
    return text.endswith((b"\n", b"\r"))


_EDIT = object_of(
    {
        "old": string("The text to replace, copied from the file without line numbers.", minLength=1),
        "new": string("What takes its place. Empty to remove it."),
    },
    {"all": flag("Replace every match. Without this, old must match in exactly one place.")},
)
_EDITS = {"type": "array", "description": "A list of {old, new, all}, applied in order.", "items": _EDIT}

TOOL = Tool(
    "edit",
    "Replace text in a file, and get a diff. Each edit sees the result of the one before, and either all are made or "
    "none. Give just enough of the text around a change to make old unique. The file keeps its own line ends.",
    object_of({"path": path_to("The file"), "edits": _EDITS | {"minItems": 1, "maxItems": _EDITS_LIMIT}}),
    edit,
)
