"""Paths as git prints them."""

import posixpath
import re

_ESCAPES = {7: b"a", 8: b"b", 9: b"t", 10: b"n", 11: b"v", 12: b"f", 13: b"r", 34: b'"', 92: b"\\"}
_UNUSUAL = re.compile(rb'[\x00-\x1f"\\\x7f-\xff]')


def quoted(path: bytes, *, for_spaces: bool = False) -> bytes:
    escaped = _UNUSUAL.sub(lambda found: b"\\" + _ESCAPES.get(found[0][0], b"%03o" % found[0][0]), path)
    return b'"%s"' % escaped if escaped != path or (for_spaces and b" " in path) else path


def relative(path: bytes, prefix: bytes) -> bytes:
    """A path from the top, as seen from the directory `prefix`."""
    if not prefix or (path.startswith(prefix) and path != prefix):
        return path[len(prefix) :]
    seen = posixpath.relpath(b"/" + path, b"/" + prefix)
    return seen + b"/" if path.endswith(b"/") or (prefix.startswith(path + b"/")) else seen


def rename(old: bytes, new: bytes) -> bytes:
    """`dir/{old => new}/file`."""
    if quoted(old) != old or quoted(new) != new:
        return b"%s => %s" % (quoted(old), quoted(new))
    start = len(_common_start(old, new).rpartition(b"/")[0])
    start += bool(start)
    # The slash that ends the common start may also begin the common end.
    ends = _common_start(old[max(start - 1, 0) :][::-1], new[max(start - 1, 0) :][::-1])[::-1]
    end = ends[ends.index(b"/") :] if b"/" in ends else b""
    middle = b"%s => %s" % (old[start : max(start, len(old) - len(end))], new[start : max(start, len(new) - len(end))])
    return b"%s{%s}%s" % (old[:start], middle, end) if start or end else middle


def _common_start(first: bytes, second: bytes) -> bytes:
    return posixpath.commonprefix([first, second]) or b""


def plural(count: int, noun: bytes) -> bytes:
    return b"%d %s%s" % (count, noun, b"" if count == 1 else b"s")
