"""File operations as Pydantic AI defines them."""

import posixpath

from pydantic_ai.workspaces import FileEntry

from workstead import Files
from workstead.integrations._as_agent import READ, WORKING_DIR, WRITE, link_target, realpath, require_permission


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
    if (target := link_target(files, destination)) is None:
        files.copy(real_source, destination)
        return
    files.remove(destination)
    try:
        files.copy(real_source, destination)
    except OSError:
        files.symlink(target, destination)
        raise


def _make_parent(files: Files, path: str) -> None:
    if not files.exists(parent := posixpath.dirname(path)):
        files.mkdir(parent, parents=True, exist_ok=True)
