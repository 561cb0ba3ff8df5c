"""`diff` of two files, in the normal and unified formats."""

import io
import time
from collections.abc import Iterator
from typing import NamedTuple

from workstead._runtime.router.form import is_count
from workstead._runtime.router.paths import is_plain
from workstead.backends._shell.programs.alignment import Edit, edits_between
from workstead.backends._shell.programs.call import Answer, ProgramCall, UncoveredError

_CONTEXT = 3
_ALWAYS_SNIFFED = 512  # GNU looks for a NUL in the first block, whose size depends on the file system
_MOST_LINES = 200_000


class _Side(NamedTuple):
    name: bytes
    mtime_ns: int
    data: bytes

    def label(self) -> bytes:
        seconds, nanoseconds = divmod(self.mtime_ns, 10**9)
        moment = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(seconds))
        return self.name + f"\t{moment}.{nanoseconds:09} +0000\n".encode()


def run(call: ProgramCall) -> Answer:
    options, paths = call.options("quU:")
    context = options.get("-U", str(_CONTEXT) if "-u" in options else None)
    declined = UncoveredError(
        "diff is given something other than two files", reads_input=bool({"-", "/dev/stdin"} & {*paths})
    )
    if len(paths) != 2 or paths == ["-", "-"] or (context is not None and not is_count(context)):
        raise declined
    sides, errors = {}, b""
    for path in paths:
        try:
            if path == "/dev/null" and not call.exact:
                sides[path] = _Side(b"/dev/null", 0, b"")
            elif path != "-":
                spot = call.locate(path)
                sides[path] = _Side(spot.given, spot.node.mtime_ns, call.read(spot))
        except (PermissionError, IsADirectoryError):
            raise declined from None
        except OSError as error:
            errors += call.complaint("{}", path, error)
    if errors:
        return 2, b"", errors
    is_utc = context is None or call.env.get("TZ") == "UTC"
    if call.exact and not (is_utc and all(map(is_plain, paths))):
        raise UncoveredError("diff prints a name that GNU may quote, or a time in another zone")
    if "-" in paths:
        sides["-"] = _Side(b"-", time.time_ns(), call.read_input())
    try:
        return _compare(
            call, sides[paths[0]], sides[paths[1]], None if context is None else int(context), "-q" in options
        )
    except UncoveredError as why:
        if "-" not in paths:
            raise
        return 2, b"", f"{why}; use the container\n".encode()  # too late for the engine's: the input is gone


def _compare(call: ProgramCall, old: _Side, new: _Side, context: int | None, is_brief: bool) -> Answer:
    if old.data == new.data:
        return 0, b"", b""
    if is_brief or b"\0" in old.data[:_ALWAYS_SNIFFED] + new.data[:_ALWAYS_SNIFFED]:
        return 1, b"%s %s and %s differ\n" % (b"Files" if is_brief else b"Binary files", old.name, new.name), b""
    if any(b"\0" in side.data or side.data.count(b"\n") > _MOST_LINES for side in (old, new)):
        raise UncoveredError("diff is given files that are very long, or may be binary")
    before, after = io.BytesIO(old.data).readlines(), io.BytesIO(new.data).readlines()
    edits = edits_between(before, after, context or 0, call.check_alive)
    if context is None:
        return 1, b"".join(_normal(before, after, edits)), b""
    return 1, b"".join([b"--- ", old.label(), b"+++ ", new.label(), *_unified(before, after, edits, context)]), b""


def _marked(mark: bytes, lines: list[bytes]) -> Iterator[bytes]:
    for line in lines:
        yield mark + line if line.endswith(b"\n") else mark + line + b"\n\\ No newline at end of file\n"


def _normal(before: list[bytes], after: list[bytes], edits: list[Edit]) -> Iterator[bytes]:
    def span(start: int, end: int) -> bytes:
        return b"%d,%d" % (start + 1, end) if end - start > 1 else b"%d" % end

    for old_start, old_end, new_start, new_end in edits:
        letter = b"a" if old_start == old_end else b"d" if new_start == new_end else b"c"
        yield span(old_start, old_end) + letter + span(new_start, new_end) + b"\n"
        yield from _marked(b"< ", before[old_start:old_end])
        yield b"---\n" * (letter == b"c")
        yield from _marked(b"> ", after[new_start:new_end])


def _unified(before: list[bytes], after: list[bytes], edits: list[Edit], context: int) -> Iterator[bytes]:
    def span(start: int, end: int) -> bytes:
        return b"%d" % end if end - start == 1 else b"%d,%d" % (start + (end > start), end - start)

    hunks: list[list[Edit]] = []
    for edit in edits:
        if not hunks or edit.old_start - hunks[-1][-1].old_end > 2 * context:
            hunks.append([])
        hunks[-1].append(edit)
    for hunk in hunks:
        first, last = hunk[0], hunk[-1]
        lead, trail = min(context, first.old_start), min(context, len(before) - last.old_end)
        position = first.old_start - lead
        yield b"@@ -%s +%s @@\n" % (
            span(position, last.old_end + trail),
            span(first.new_start - lead, last.new_end + trail),
        )
        for edit in hunk:
            yield from _marked(b" ", before[position : edit.old_start])
            yield from _marked(b"-", before[edit.old_start : edit.old_end])
            yield from _marked(b"+", after[edit.new_start : edit.new_end])
            position = edit.old_end
        yield from _marked(b" ", before[position : position + trail])
