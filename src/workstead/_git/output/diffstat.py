"""Changes as counts."""

from collections.abc import Iterator
from typing import NamedTuple

from workstead._git.changes import Changes, is_binary
from workstead._git.output.names import plural, quoted, rename
from workstead._git.output.patch import contents, hunks

_COLUMNS = 80


class Count(NamedTuple):
    name: bytes
    added: int  # lines; of a binary file, its new size
    deleted: int
    binary: bool


def counts(changes: Changes, context: int = 3) -> list[Count]:
    found = []
    for change in changes.all:
        name = rename(change.renamed_from, change.path) if change.renamed_from else quoted(change.path)
        before, after = contents(changes, change)
        if is_binary(before) or is_binary(after):
            found.append(Count(name, *((0, 0) if before == after else (len(after), len(before))), True))
        else:
            text = hunks(before, after, context)
            found.append(Count(name, text.count(b"\n+"), text.count(b"\n-"), False))
    return found


def numstat(files: list[Count]) -> Iterator[bytes]:
    for file in files:
        yield b"-\t-\t" + file.name if file.binary else b"%d\t%d\t%s" % (file.added, file.deleted, file.name)


def shortstat(files: list[Count]) -> bytes:
    text = [file for file in files if not file.binary]
    added, deleted = sum(file.added for file in text), sum(file.deleted for file in text)
    parts = [b" %s changed" % plural(len(files), b"file")]
    if added or not deleted:
        parts.append(plural(added, b"insertion") + b"(+)")
    if deleted or not added:
        parts.append(plural(deleted, b"deletion") + b"(-)")
    return b", ".join(parts)


def stat(files: list[Count]) -> Iterator[bytes]:
    most = max((file.added + file.deleted for file in files if not file.binary), default=0)
    binary_width = max((14 + len(b"%d%d" % (file.added, file.deleted)) for file in files if file.binary), default=0)
    digits = max(len(b"%d" % most), 3 if binary_width else 0)
    name_width, graph_width = max(len(file.name) for file in files), max(most, binary_width - 4)
    room = _COLUMNS - digits - 6
    if name_width + graph_width > room:  # then the graph gives way first, down to three eighths of the line
        graph_width = min(graph_width, max(_COLUMNS * 3 // 8 - digits - 6, 6))
        name_width = min(name_width, room - graph_width)
        graph_width = room - name_width

    def scaled(count: int) -> int:
        return count and 1 + count * (graph_width - 1) // most

    for name, added, deleted, binary in files:
        if len(name) > name_width:
            tail = name[len(name) - name_width + 3 :]
            name = b"..." + (tail[tail.index(b"/") :] if b"/" in tail else tail)
        start, total = b" %s | " % name.ljust(name_width), added + deleted
        if binary:
            yield start + b"Bin".rjust(digits) + (b" %d -> %d bytes" % (deleted, added) if total else b"")
            continue
        if total and graph_width <= most:
            length = max(scaled(total), 2 if added and deleted else 0)
            added = scaled(added) if added < deleted else length - scaled(deleted)
            deleted = length - added
        yield start + b"%*d" % (digits, total) + b" " * bool(total) + b"+" * added + b"-" * deleted
    yield shortstat(files)


def summary(changes: Changes) -> Iterator[bytes]:
    for change in changes.all:
        old, new, name = change.old, change.new, b" " + quoted(change.path)
        if change.renamed_from:
            yield b" rename %s (%d%%)" % (rename(change.renamed_from, change.path), change.similarity)
            name = b""
        if old and new and old[0] != new[0]:
            yield b" mode change %06o => %06o%s" % (old[0], new[0], name)
        elif only := (not old and new) or (not new and old):
            yield b" %s mode %06o%s" % (b"create" if new else b"delete", only[0], name)
