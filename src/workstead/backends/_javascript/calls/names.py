"""The calls of `node:fs` that work on names and metadata. Each takes the view first."""

import errno
import posixpath
import secrets
import stat
import string
from collections import deque
from collections.abc import Callable
from typing import Any

from workstead._errors import file_error
from workstead._fs import operations
from workstead._fs.paths import to_bytes
from workstead._fs.view import DIRECTORY_SIZE, View
from workstead._fs.volume import Spot
from workstead.backends._javascript.calls.budget import MOST_LISTED
from workstead.backends._javascript.calls.failures import FileCallError, Path, as_syscall, as_text

UMASK = 0o022

_SCRATCH_DEVICE, _DURABLE_DEVICE = 2, 1
_ABOVE_TREES = (b"/", b"/home")


def metadata(view: View, spot: Spot) -> list[int | str]:
    """The time goes as text, since nanoseconds do not fit a JavaScript number."""
    node = spot.node
    device = _SCRATCH_DEVICE if spot.volume is view.scratch else _DURABLE_DEVICE
    size = DIRECTORY_SIZE if node.is_dir else node.size
    return [device, node.ino % 2**53, node.mode, node.links, size, str(node.mtime_ns)]


def _stat(view: View, path: Path, follow: bool) -> list[int | str]:
    with as_syscall("stat" if follow else "lstat", path):
        return metadata(view, view.locate(path, follow=follow))


def _access(view: View, path: Path, wanted: int) -> None:
    with as_syscall("access", path):
        spot = view.locate(path)
        if spot.node.mode >> 6 & wanted != wanted:
            raise file_error(errno.EACCES)
        if wanted & 0o2:
            view._require_changeable(spot)


def _readdir(view: View, path: Path, descend: str) -> list[tuple[str, str, int]]:
    """Each entry's folder below `path`, name and type. Names are in Latin-1, so that any bytes survive.

    `descend` is `never`, `folders`, or `links` to enter links to folders as well.
    """
    with as_syscall("scandir", path):
        waiting = deque([(b"", view.locate(path))])
    entries: list[tuple[str, str, int]] = []
    while waiting:
        view.check_alive()
        folder, spot = waiting.popleft()
        with as_syscall("scandir", spot.given):
            children = view.children(spot)
            if len(entries) + len(children) > MOST_LISTED:
                raise file_error(errno.E2BIG, None, f"one call lists up to {MOST_LISTED:,} entries; use the container")
        entries += [(folder.decode("latin-1"), c.name.decode("latin-1"), stat.S_IFMT(c.node.mode)) for c in children]
        for child in children if descend != "never" else ():
            inner = _found(view, child.given) if child.node.is_link and descend == "links" else child
            if inner is not None and inner.node.is_dir:
                waiting.append((posixpath.join(folder, child.name), inner))
    return entries


def _found(view: View, path: Path, *, follow: bool = True) -> Spot | None:
    try:
        spot = view.locate(path, follow=follow)
    except OSError:
        return None
    return None if spot.found is None else spot


def _mkdir(view: View, path: Path, mode: int, recursive: bool) -> str | None:
    """With `recursive`, the first folder that it made."""
    with as_syscall("mkdir", path):
        waiting, first = [to_bytes(path)], None
        while waiting:
            name = waiting[-1]
            try:
                operations.mkdir(view, name, mode & 0o1777 & ~UMASK)
                first = first or name
            except FileNotFoundError:
                parent = name.rpartition(b"/")[0]
                if not recursive or not parent:
                    raise
                if _found(view, parent, follow=False):  # a link that leads nowhere
                    raise FileCallError(errno.ENOTDIR, "mkdir", parent, None) from None
                waiting.append(parent)
                continue
            except FileExistsError:
                if not recursive or not view.locate(name).node.is_dir:
                    raise
            waiting.pop()
        return as_text(first) if first and recursive else None


def _mkdtemp(view: View, prefix: Path) -> bytes:
    with as_syscall("mkdtemp", as_text(prefix) + "XXXXXX"):
        path = (
            to_bytes(prefix) + "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(6)).encode()
        )
        operations.mkdir(view, path, 0o700)
        return path


def _last_name(view: View, path: Path) -> Spot:
    given = to_bytes(path)
    return view.locate(given.rstrip(b"/") or given, follow=False)


def _unlink(view: View, path: Path) -> None:
    with as_syscall("unlink", path):
        if _last_name(view, path).node.is_dir:
            raise file_error(errno.EISDIR)
        operations.remove(view, path)


def _rmdir(view: View, path: Path) -> None:
    with as_syscall("rmdir", path):
        if not _last_name(view, path).node.is_dir:
            raise file_error(errno.ENOTDIR)
        if to_bytes(path).rstrip(b"/").rpartition(b"/")[2] == b"..":
            raise file_error(errno.ENOTEMPTY)
        operations.remove(view, path)


def _remove_tree(view: View, path: Path) -> None:
    with as_syscall("rmdir", path):
        operations.remove(view, path, recursive=True)


def _rename(view: View, old: Path, new: Path) -> None:
    with as_syscall("rename", old, new):
        # As in the container. Moving a file out of /tmp would lose it if the run's changes were then refused.
        if (_last_name(view, old).volume is view.scratch) != (_last_name(view, new).volume is view.scratch):
            raise file_error(errno.EXDEV, None, "/tmp is a file system of its own; copy, then remove")
        operations.rename(view, old, new)


def _symlink(view: View, target: Path, path: Path) -> None:
    with as_syscall("symlink", target, path):
        operations.symlink(view, target, path)


def _link(view: View, existing: Path, path: Path) -> None:
    with as_syscall("link", existing, path):
        operations.link(view, existing, path)


def _readlink(view: View, path: Path) -> bytes:
    with as_syscall("readlink", path):
        return view.readlink(view.locate(path, follow=False))


def _realpath(view: View, path: Path) -> bytes:
    with as_syscall("realpath", path):
        if to_bytes(path) in _ABOVE_TREES:
            return to_bytes(path)
        spot = view.locate(path)
        if spot.found is None:
            raise file_error(errno.ENOENT)
        return spot.path


def _chmod(view: View, path: Path, mode: int) -> None:
    with as_syscall("chmod", path):
        view.set_mode(view.locate(path), mode & 0o7777)


def _utimes(view: View, path: Path, microseconds: float, follow: bool) -> None:
    with as_syscall("utime" if follow else "lutime", path):
        view.set_time(view.locate(path, follow=follow), int(microseconds) * 1000)


NAME_CALLS: dict[str, Callable[..., Any]] = {
    "access": _access,
    "chmod": _chmod,
    "exists": lambda view, path: _found(view, path) is not None,
    "link": _link,
    "mkdir": _mkdir,
    "mkdtemp": _mkdtemp,
    "readdir": _readdir,
    "readlink": _readlink,
    "realpath": _realpath,
    "removeTree": _remove_tree,
    "rename": _rename,
    "rmdir": _rmdir,
    "stat": _stat,
    "symlink": _symlink,
    "unlink": _unlink,
    "utimes": _utimes,
}
