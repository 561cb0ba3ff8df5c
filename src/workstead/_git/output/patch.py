"""Changes as a patch."""

import itertools
import operator
import re
from collections.abc import Iterator

from workstead._fs.paths import to_text
from workstead._git.changes import Change, Changes, is_binary
from workstead._git.forms import UnsupportedError
from workstead._git.output.names import quoted
from workstead._git.storage.objects import NULL
from workstead._git.storage.trees import SUBMODULE

_LARGEST_COMPARED = 16 << 20
_MOST_LINES = 60_000  # libgit2 holds the interpreter while it compares
_HUNK_HEADER = re.compile(rb"^(@@ -(\d+)(,\d+)? \+\S+ @@).*", re.MULTILINE)


def patch(changes: Changes, context: int) -> Iterator[bytes]:
    for change in changes.all:
        if change.letter == b"T":
            yield from _one(changes, change._replace(new=None), context)
            yield from _one(changes, change._replace(old=None), context)
        else:
            yield from _one(changes, change, context)


def contents(changes: Changes, change: Change) -> tuple[bytes, bytes]:
    if any(map(changes.attributes.changes_diff, (change.path, change.renamed_from or change.path))):
        changes.repo.call.doubt(f"the diff attributes of {to_text(change.path)} are not honoured")
    if SUBMODULE in (item[0] for item in (change.old, change.new) if item):
        changes.repo.call.doubt("a submodule has changed")
    return changes.before(change), changes.after(change)


def hunks(before: bytes, after: bytes, context: int) -> bytes:
    """With libgit2's headers, whose line numbers are git's but whose function names are not quite."""
    if before == after:
        return b""
    if not before or not after:  # no need for the library, which is slow to import
        sign, text = (b"+", after) if after else (b"-", before)
        count = text.count(b"\n") + (not text.endswith(b"\n"))
        span = b"1" if count == 1 else b"1,%d" % count
        header = b"@@ -0,0 +%s @@\n" % span if after else b"@@ -%s +0,0 @@\n" % span
        ending = b"\n" if text.endswith(b"\n") else b"\n\\ No newline at end of file\n"
        return header + sign + text.removesuffix(b"\n").replace(b"\n", b"\n" + sign) + ending
    if max(len(before), len(after)) > _LARGEST_COMPARED:
        raise UnsupportedError(f"a file to compare is over {_LARGEST_COMPARED >> 20} MiB")
    if _lines_in_question(before, after) > _MOST_LINES:
        raise UnsupportedError(f"a file's changes span over {_MOST_LINES:,} lines")
    import pygit2
    from pygit2.enums import DiffOption

    if context == 0:
        before, after = _without_common_tail(before, after)
    flags = DiffOption.FORCE_TEXT | DiffOption.INDENT_HEURISTIC
    data = pygit2.Patch.create_from(before, after, flag=flags, context_lines=context).data
    return data[data.index(b"\n@@ ") + 1 :]


def _one(changes: Changes, change: Change, context: int) -> Iterator[bytes]:
    old, new, objects = change.old, change.new, changes.repo.objects
    a, b = quoted(b"a/" + (change.renamed_from or change.path)), quoted(b"b/" + change.path)
    yield b"diff --git %s %s\n" % (a, b)
    if old and new and old[0] != new[0]:
        yield b"old mode %06o\nnew mode %06o\n" % (old[0], new[0])
    elif only := (not old and new) or (not new and old):
        yield b"%s file mode %06o\n" % (b"new" if new else b"deleted", only[0])
    if change.renamed_from:
        names = (quoted(change.renamed_from), quoted(change.path))
        yield b"similarity index %d%%\nrename from %s\nrename to %s\n" % (change.similarity, *names)
    if old and new and old[1] == new[1]:
        return
    shas = (objects.abbreviate(item[1] if item else NULL) for item in (old, new))
    yield b"index %s..%s%s\n" % (*shas, b" %06o" % old[0] if old and new and old[0] == new[0] else b"")
    a, b = a if old else b"/dev/null", b if new else b"/dev/null"
    before, after = contents(changes, change)
    if is_binary(before) or is_binary(after):
        yield b"Binary files %s and %s differ\n" % (a, b)
    elif text := hunks(before, after, context):
        yield b"--- %s\n+++ %s\n" % tuple(name + b"\t" * (b" " in name) for name in (a, b))
        yield _with_function_names(text, before) if before and after else text


def _lines_in_question(before: bytes, after: bytes) -> int:
    """From the first line that differs to the last."""
    if max(before.count(b"\n"), after.count(b"\n")) <= _MOST_LINES:
        return 0
    old, new = before.split(b"\n"), after.split(b"\n")
    shared = sum(sum(itertools.takewhile(bool, map(operator.eq, old[::step], new[::step]))) for step in (1, -1))
    return max(len(old), len(new)) - shared


def _with_function_names(text: bytes, before: bytes) -> bytes:
    lines, searched, name = before.split(b"\n"), 0, b""

    def header(found: re.Match[bytes]) -> bytes:
        nonlocal searched, name
        above = int(found[2]) - (found[3] != b",0")
        for line in reversed(lines[searched:above]):
            if line[:1].isalpha() or line.startswith((b"_", b"$")):
                name = b" " + line[:80].rstrip(b" \t\r\n")
                break
        searched = max(searched, above)
        try:
            return found[1] + name.decode().encode()
        except UnicodeDecodeError as error:  # git cuts the line where it stops being UTF-8
            return found[1] + name[: error.start]

    return _HUNK_HEADER.sub(header, text)


def _without_common_tail(before: bytes, after: bytes) -> tuple[bytes, bytes]:
    """With no context git first drops whole KiB that the ends share, which can change how the rest is aligned."""
    trimmed = 0
    while trimmed + 1024 <= min(len(before), len(after)):
        if before[-trimmed - 1024 : len(before) - trimmed] != after[-trimmed - 1024 : len(after) - trimmed]:
            break
        trimmed += 1024
    newline = before.find(b"\n", len(before) - trimmed) if trimmed else -1
    trimmed = len(before) - newline - 1 if newline >= 0 else 0
    return before[: len(before) - trimmed], after[: len(after) - trimmed]
