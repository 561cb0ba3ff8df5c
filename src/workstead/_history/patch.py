"""Deltas as a unified diff in git's dialect."""

import stat
from collections.abc import Iterable, Iterator

from workstead._store import Chunks, Delta, Node, alike

LARGEST_COMPARED = 8 << 20


def patch(deltas: Iterable[Delta], chunks: Chunks) -> str:
    """Bytes that are not UTF-8 come out as surrogates, so encoding with `surrogateescape` gives the exact patch."""
    deltas = [delta for delta in deltas if not alike(delta.before, delta.after)]
    parents = {delta.path.rpartition(b"/")[0] for delta in deltas}
    parts: list[bytes] = []
    for path, before, after in deltas:
        retyped = before and after and stat.S_IFMT(before.mode) != stat.S_IFMT(after.mode)
        for old, new in [(before, None), (None, after)] if retyped else [(before, after)]:
            # A directory that comes or goes with its content goes without saying.
            if not (path in parents and not (old and new) and any(node and node.is_dir for node in (old, new))):
                parts += _one(path, old, new, chunks)
    return b"".join(parts).decode("utf-8", "surrogateescape")


def _one(path: bytes, old: Node | None, new: Node | None, chunks: Chunks) -> Iterator[bytes]:
    a, b = _quoted(b"a" + path), _quoted(b"b" + path)
    yield b"diff --git %s %s\n" % (a, b)
    if old and new:
        if old.mode != new.mode:
            yield b"old mode %06o\nnew mode %06o\n" % (old.mode, new.mode)
    elif node := old or new:
        kind = b"directory" if node.is_dir else b"file"
        yield b"%s %s mode %06o\n" % (b"deleted" if old else b"new", kind, node.mode)
    if (old.content if old else b"") == (new.content if new else b""):
        return
    names = (a if old else b"/dev/null", b if new else b"/dev/null")
    if max(node.size for node in (old, new) if node) > LARGEST_COMPARED:
        yield b"Large files %s and %s differ\n" % names
        return
    before, after = _content(old, chunks), _content(new, chunks)
    if b"\0" in before or b"\0" in after:
        yield b"Binary files %s and %s differ\n" % names
        return
    import pygit2  # difflib is quadratic, and does not give git's hunks

    hunks = pygit2.Patch.create_from(before, after, flag=pygit2.enums.DiffOption.FORCE_TEXT).data
    # A tab tells `patch` where a name with a space in it ends.
    yield b"--- %s\n+++ %s\n" % tuple(name + b"\t" * (b" " in name) for name in names)
    yield hunks[hunks.index(b"\n@@ ") + 1 :]


def _content(node: Node | None, chunks: Chunks) -> bytes:
    if node is None:
        return b""
    return b"".join(chunks.read(node)) if node.is_file else node.content


def _quoted(name: bytes) -> bytes:
    """So that no name can pass for another line of the diff."""
    if not any(byte < 0x20 or byte in b'"\\\x7f' for byte in name):
        return name
    return b'"%s"' % b"".join(b"\\%03o" % byte if byte < 0x20 or byte in b'"\\\x7f' else b"%c" % byte for byte in name)
