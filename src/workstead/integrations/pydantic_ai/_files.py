"""File operations as Pydantic AI defines them."""

import errno
import posixpath

from pydantic_ai.workspaces import FileEntry

from workstead import Files
from workstead._errors import file_error
from workstead.integrations._as_agent import READ, WRITE, require_permission

WORKING_DIR = "/workspace"
_MOST_LINKS = 40


def read(files: Files, path: str) -> bytes:
    require_permission(files, path, READ)
    return files.read_bytes(path)


def write(files: Files, path: str, data: bytes) -> None:
    require_permission(files, path, WRITE)
    files.write_bytes(path, data)


def entry(files: Files, path: str) -> FileEntry:
    stat = files.stat(path)
    name = posixpath.basename(path.rstrip("/"))
    return FileEntry(name=name, path=path, is_dir=stat.is_dir, size=stat.size if stat.is_file else None)


def entries(files: Files, path: str) -> list[FileEntry]:
    require_permission(files, path, READ)
    found = []
    for name in files.listdir(path):
        child = posixpath.join(path, name)
        try:
            found.append(entry(files, child))
        except OSError:  # a link that dangles, loops, or leads out to the system
            found.append(FileEntry(name=name, path=child, is_dir=False, size=None))
    return found


def remove(files: Files, path: str) -> None:
    parent, name = posixpath.split(path.rstrip("/"))
    if posixpath.normpath(posixpath.join(realpath(files, parent or "/"), name)) in ("/", WORKING_DIR):
        raise ValueError(f"{path} is the working directory or holds it, and cannot be removed. Name what is in it.")
    files.remove(path, recursive=True)


def move(files: Files, source: str, destination: str) -> None:
    _make_parent(files, destination)
    files.rename(source, destination)


def copy(files: Files, source: str, destination: str) -> None:
    """A link at `destination` is replaced, and not written through."""
    real_source = realpath(files, source)
    parent, name = posixpath.split(destination)
    if f"{realpath(files, parent)}/{name}".startswith(f"{real_source}/"):
        raise ValueError(f"{source} cannot be copied into itself.")
    require_permission(files, source, READ)
    _make_parent(files, destination)
    if (target := _link_target(files, destination)) is None:
        files.copy(real_source, destination)
        return
    files.remove(destination)
    try:
        files.copy(real_source, destination)
    except OSError:
        files.symlink(target, destination)
        raise


def realpath(files: Files, path: str) -> str:
    resolved, links = "/", 0
    waiting = posixpath.join(WORKING_DIR, path).split("/")[::-1]
    while waiting:
        step = posixpath.normpath(posixpath.join(resolved, waiting.pop()))
        if (target := _link_target(files, step)) is None:
            resolved = step
            continue
        if (links := links + 1) > _MOST_LINKS:
            raise file_error(errno.ELOOP, path)
        waiting += target.split("/")[::-1]
        if target.startswith("/"):
            resolved = "/"
    return resolved


def _link_target(files: Files, path: str) -> str | None:
    try:
        is_link = files.exists(path, follow_symlinks=False) and files.stat(path, follow_symlinks=False).is_symlink
    except PermissionError:  # outside the trees, or above them
        return None
    return files.readlink(path) if is_link else None


def _make_parent(files: Files, path: str) -> None:
    if not files.exists(parent := posixpath.dirname(path)):
        files.mkdir(parent, parents=True, exist_ok=True)
