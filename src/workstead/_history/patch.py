"""Deltas as a unified diff in git's dialect."""

import base64
import hashlib
import stat
import string
import zlib
from collections.abc import Iterable, Iterator

from workstead._store import Chunks, Delta, Node, alike

LARGEST_COMPARED = 8 << 20
_LINE_LENGTHS = (string.ascii_uppercase + string.ascii_lowercase).encode()  # how a binary patch writes 1 to 52


def patch(deltas: Iterable[Delta], chunks: Chunks, *, binary: bool = False) -> str:
    """Bytes that are not UTF-8 come out as surrogates, so encoding with `surrogateescape` gives the exact patch."""
    deltas = [delta for delta in deltas if not alike(delta.before, delta.after)]
    parents = {delta.path.rpartition(b"/")[0] for delta in deltas}
    directories: list[bytes] = []
    files: list[bytes] = []
    for path, before, after in deltas:
        retyped = before and after and stat.S_IFMT(before.mode) != stat.S_IFMT(after.mode)
        for old, new in [(before, None), (None, after)] if retyped else [(before, after)]:
            if not any(node and node.is_dir for node in (old, new)):
                files += _file(path, old, new, chunks, binary)
            elif (old and new) or path not in parents:  # one that comes or goes with its content goes without saying
                directories.append(_directory(path, old, new))
    return b"".join(directories + files).decode("utf-8", "surrogateescape")


def _directory(path: bytes, old: Node | None, new: Node | None) -> bytes:
    """No patch can hold a directory, so this is a remark of the kind that tools skip before the first file."""
    if old and new:
        modes = (stat.S_IMODE(old.mode), stat.S_IMODE(new.mode))
        return b"Directory %s changed mode from %o to %o\n" % (_quoted(b"b" + path), *modes)
    return b"Directory %s %s\n" % ((_quoted(b"a" + path), b"deleted") if old else (_quoted(b"b" + path), b"added"))


def _file(path: bytes, old: Node | None, new: Node | None, chunks: Chunks, binary: bool) -> Iterator[bytes]:
    a, b = _quoted(b"a" + path), _quoted(b"b" + path)
    yield b"diff --git %s %s\n" % (a, b)
    unchanged_mode = b""
    if old and new and old.mode == new.mode:
        unchanged_mode = b" %06o" % old.mode
    elif old and new:
        yield b"old mode %06o\nnew mode %06o\n" % (old.mode, new.mode)
    elif node := old or new:
        yield b"%s file mode %06o\n" % (b"deleted" if old else b"new", node.mode)
    if old and new and old.content == new.content:
        return
    names = (a if old else b"/dev/null", b if new else b"/dev/null")
    large = max(node.size for node in (old, new) if node) > LARGEST_COMPARED
    if large and not binary:
        yield b"Binary files %s and %s differ\n" % names
        return
    before, after = _content(old, chunks), _content(new, chunks)
    is_text = not (large or b"\0" in before or b"\0" in after)
    width = 40 if binary and not is_text else 7
    yield b"index %s..%s%s\n" % (_blob_id(old, before)[:width], _blob_id(new, after)[:width], unchanged_mode)
    if not is_text and binary:
        yield from (b"GIT binary patch\n", *_literal(after), *_literal(before))
    elif not is_text:
        yield b"Binary files %s and %s differ\n" % names
    elif before != after:
        import pygit2  # difflib is quadratic, and does not give git's hunks

        hunks = pygit2.Patch.create_from(before, after, flag=pygit2.enums.DiffOption.FORCE_TEXT).data
        yield b"--- %s\n+++ %s\n" % names
        yield hunks[hunks.index(b"\n@@ ") + 1 :]


def _content(node: Node | None, chunks: Chunks) -> bytes:
    if node is None:
        return b""
    return b"".join(chunks.read(node)) if node.is_file else node.content


def _blob_id(node: Node | None, content: bytes) -> bytes:
    if node is None:
        return b"0" * 40
    return hashlib.sha1(b"blob %d\0%s" % (len(content), content), usedforsecurity=False).hexdigest().encode()


def _literal(content: bytes) -> Iterator[bytes]:
    yield b"literal %d\n" % len(content)
    packed, most = zlib.compress(content), len(_LINE_LENGTHS)
    for start in range(0, len(packed), most):
        line = packed[start : start + most]
        yield b"%c%s\n" % (_LINE_LENGTHS[len(line) - 1], base64.b85encode(line, pad=True))
    yield b"\n"


def _quoted(name: bytes) -> bytes:
    """So that no name can pass for another line of the diff, and `patch` knows where one with a space ends."""
    if not any(byte <= 0x20 or byte in b'"\\\x7f' for byte in name):
        return name
    return b'"%s"' % b"".join(b"\\%03o" % byte if byte < 0x20 or byte in b'"\\\x7f' else b"%c" % byte for byte in name)
