"""Files as E2B describes them."""

import posixpath
import stat
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from workstead._fs.paths import USER_HOME, in_user_home, is_within
from workstead._fs.view import View
from workstead._fs.volume import Spot
from workstead._server.e2b.descriptions import rfc3339
from workstead._server.e2b.failures import E2bError
from workstead._server.e2b.paths import shown
from workstead._store import Node

_LATEST = 253402300799  # the end of the year 9999, as for a protocol buffer's time


def entry_of(view: View, path: bytes, node: Node) -> dict[str, Any]:
    """A link has its target's type and mode."""
    entry = {
        "name": shown(posixpath.basename(path)),
        "path": shown(path),
        "size": str(node.size),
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
