"""The host's half of the shell's file system: each call from the worker, answered through the door."""

import errno
import posixpath
from collections.abc import Callable
from typing import Any

from workstead._errors import file_error
from workstead._fs import operations
from workstead._fs.paths import is_within
from workstead._fs.view import DIRECTORY_SIZE, View
from workstead._fs.volume import Spot
from workstead._runtime.job import UnforeseenError
from workstead.backends._pool import WORKER_MEMORY

# The engine reads a file whole, and holds a few copies of it at once.
LARGEST_FILE = WORKER_MEMORY // 8


def _metadata(spot: Spot) -> tuple[int, int, int]:
    node = spot.node
    return node.mode, DIRECTORY_SIZE if node.is_dir else node.size, node.mtime_ns


def content(view: View, spot: Spot) -> bytes:
    if spot.node.size > LARGEST_FILE:
        raise file_error(errno.EFBIG, spot.given, "the shell isolate reads up to 64 MiB; use the container")
    return b"".join(view.read(spot))


def _append(view: View, path: bytes, data: bytes) -> None:
    spot = view.locate(path)
    if data or spot.found is None:
        view.write(spot, [data], append=True)
    else:
        view.require_writable_file(spot)  # on Linux, appending nothing leaves even its time alone


def open_output(view: View, spot: Spot, *, append: bool) -> Spot:
    """Do to a file what opening it for `>` or `>>` does."""
    if spot.found is None or not append:
        view.write(spot, [])
    else:
        view.require_writable_file(spot)
    return view.locate(spot.path)


def locate_plainly(view: View, cwd: str, path: str) -> Spot:
    """Give a speculative run up at a link or at unusual permissions, which the router's proofs leave out."""
    spot = view.locate(path, follow=False)
    if spot.path != posixpath.normpath(posixpath.join(cwd, path)).encode():
        raise UnforeseenError("it meets a symbolic link")
    require_ordinary(spot)
    return spot


def require_ordinary(spot: Spot) -> None:
    node = spot.found
    if node is not None and node.is_link:
        raise UnforeseenError("it meets a symbolic link")
    if spot.parent.mode & 0o7000 or (node and (node.mode & 0o7000 or (node.is_dir and node.mode & 0o700 != 0o700))):
        raise UnforeseenError("it meets unusual permissions")


FILE_CALLS: dict[str, Callable[..., Any]] = {
    "stat": lambda view, path: _metadata(view.locate(path, follow=False)),
    "list": lambda view, path: [(child.name, _metadata(child)) for child in view.children(view.locate(path))],
    "read": lambda view, path: content(view, view.locate(path)),
    "readlink": lambda view, path: view.readlink(view.locate(path, follow=False)),
    "write": lambda view, path, data: view.write(view.locate(path), [data]),
    "append": _append,
    "mkdir": lambda view, path, parents: operations.mkdir(view, path, parents=parents, exist_ok=parents),
    "remove": lambda view, path, recursive: operations.remove(view, path, recursive=recursive),
    "rename": operations.rename,
    "copy": operations.copy,
    "symlink": operations.symlink,
    "chmod": lambda view, path, mode: view.set_mode(view.locate(path), mode),
}


def speculative_call(view: View, cwd: bytes, kind: str, path: bytes, *details: Any) -> Any:
    """Stop short of what the engine cannot see for itself, and would get wrong."""
    if kind == "remove" and is_within(cwd, path):
        raise UnforeseenError("it removes its own working directory")
    if kind in ("stat", "write", "append"):
        spot = view.locate(path, follow=False)
        if spot.path != path:
            raise UnforeseenError("it meets a symbolic link")
        if kind == "stat":
            return _metadata(spot)
        if spot.found is not None and spot.found.links > 1:
            raise UnforeseenError("it writes to a file that has several names")
    return FILE_CALLS[kind](view, path, *details)
