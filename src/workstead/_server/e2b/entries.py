"""Files as E2B describes them."""

import posixpath
import stat
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from workstead._fs.paths import HOME, SCRATCH, USER_HOME, WORKSPACE, in_user_home, is_within
from workstead._fs.view import View
from workstead._fs.volume import Spot
from workstead._server.e2b.descriptions import rfc3339
from workstead._server.e2b.failures import E2bError
from workstead._server.e2b.paths import shown
from workstead._store import Node

_FOLDER_SIZE = 4096
_LATEST = 253402300799  # the end of the year 9999, as for a protocol buffer's time
# The way down to the trees. The rest of the system is the container's, and file calls do not reach it.
_ABOVE = {b"/": (b"/home", SCRATCH, WORKSPACE), b"/home": (HOME, USER_HOME)}


def entry_at(view: View, path: bytes) -> dict[str, Any]:
    return entry_of(view, path, view.stage.root if path in _ABOVE else view.locate(path, follow=False).node)


def entries_in(view: View, path: bytes, depth: int) -> Iterator[dict[str, Any]]:
    if path not in _ABOVE:
        for name, node in beneath(view, folder_at(view, path), depth):
            yield entry_of(view, path + b"/" + name, node)
    for child in _ABOVE.get(path, ()):
        yield entry_at(view, child)
        if depth > 1:
            yield from entries_in(view, child, depth - 1)


def entry_of(view: View, path: bytes, node: Node) -> dict[str, Any]:
    """A link has its target's type and mode."""
    entry = {
        "name": shown(posixpath.basename(path)),
        "path": shown(path),
        "size": str(_FOLDER_SIZE if node.is_dir else node.size),
        "permissions": stat.filemode(node.mode).replace("l", "L"),
        "owner": "user",
        "group": "user",
        "modifiedTime": rfc3339(min(max(node.mtime_ns / 1e9, 0), _LATEST)),
    }
    if node.is_link:
        target = path
        with suppress(OSError):
            target = view.readlink(view.locate(path, follow=False))
            node = (spot := view.locate(path)).node
            target = in_user_home(spot.path) if is_within(path, USER_HOME) else spot.path
        return entry | _kind_of(node) | {"isSymlink": True, "symlinkTarget": shown(target)}
    return entry | _kind_of(node)


def _kind_of(node: Node) -> dict[str, Any]:
    kind = "DIRECTORY" if node.is_dir else "SYMLINK" if node.is_link else "FILE"
    return {"type": f"FILE_TYPE_{kind}", "mode": node.mode & 0o777}


def folder_at(view: View, path: bytes) -> Spot:
    if not (spot := view.locate(path)).node.is_dir:
        raise E2bError(400, f"{shown(path)} is not a directory.")
    return spot


def beneath(view: View, folder: Spot, depth: float) -> Iterator[tuple[bytes, Node]]:
    """Relative paths, depth first in order of name. Links are not followed."""
    waiting = [(1, child) for child in reversed(view.children(folder))]
    while waiting:
        level, spot = waiting.pop()
        yield spot.path[len(folder.path) + 1 :], spot.node
        if spot.node.is_dir and level < depth:
            with suppress(FileNotFoundError, NotADirectoryError):  # in /tmp, which has no versions
                waiting += [(level + 1, child) for child in reversed(view.children(spot))]
