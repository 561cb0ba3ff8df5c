"""`ws.fs`."""

import errno
import functools
import os
import stat
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Any, Literal, TypeVar

from workstead._errors import InvalidArgumentError
from workstead._fs import operations
from workstead._fs.ledger import Door
from workstead._fs.paths import AnyPath, to_text
from workstead._fs.volume import Spot
from workstead._store import Node

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

    from workstead._fs.search import Match

HostPath = str | os.PathLike[str]
Progress = Callable[[int, int], None]  # entries and bytes so far
_Method = TypeVar("_Method", bound=Callable[..., Any])


@dataclass(frozen=True, slots=True)
class Stat:
    """What `fs.stat` knows. `other` is a FIFO or a socket, which only `/tmp` can hold."""

    kind: Literal["file", "directory", "symlink", "other"]
    size: int
    mode: int  # permission bits, such as 0o644
    mtime_ns: int
    links: int

    @property
    def mtime(self) -> float:
        return self.mtime_ns / 1e9

    @property
    def is_dir(self) -> bool:
        return self.kind == "directory"

    @property
    def is_file(self) -> bool:
        return self.kind == "file"

    @property
    def is_symlink(self) -> bool:
        return self.kind == "symlink"


def stat_of(node: Node) -> Stat:
    kind: Any = "directory" if node.is_dir else "file" if node.is_file else "symlink" if node.is_link else "other"
    return Stat(kind, node.size, stat.S_IMODE(node.mode), node.mtime_ns, node.links)


def _accounted(op: str) -> Callable[[_Method], _Method]:
    """Tell the door how each call ends, for the audit and the health figures."""

    def decorate(method: Any) -> Any:
        @functools.wraps(method)
        def call(self: "Files", /, *args: Any, **kwargs: Any) -> Any:
            try:
                answer = method(self, *args, **kwargs)
            except OSError as error:
                self._door.account(op, error)
                raise
            self._door.account(op, None)
            return answer

        return call

    return decorate


class Files:
    """A workspace's files. Paths are relative to `/workspace`, or absolute.

    A call that changes something is one step: it happens whole or not at all, and is durable when it returns.
    Errors are the built-in `OSError` subclasses; leaving `/workspace`, `/home/agent` and `/tmp` is
    `PermissionError`.

        ws.fs.write_text("notes/todo.md", "- fix totals\\n")
        ws.fs.listdir("notes")  # ['todo.md']
    """

    def __init__(self, door: Door) -> None:
        self._door = door

    @_accounted("read")
    def read_bytes(self, path: AnyPath) -> bytes:
        view = self._door.reading()
        return b"".join(view.read(view.locate(path)))

    def read_text(self, path: AnyPath, encoding: str = "utf-8", errors: str = "strict") -> str:
        """The file's text, with its line ends as they are."""
        return self.read_bytes(path).decode(encoding, errors)

    @_accounted("write")
    def write_bytes(self, path: AnyPath, data: "ReadableBuffer") -> None:
        """Create or replace a file, and make its parents."""
        content = data if isinstance(data, bytes) else memoryview(data).tobytes()
        with self._door.writing("write", path) as view:
            view.write(operations.locate_for_writing(view, path, make_parents=True), [content])

    def write_text(self, path: AnyPath, text: str, encoding: str = "utf-8", errors: str = "strict") -> None:
        """Create or replace a file, and make its parents. Line ends are written as they are."""
        self.write_bytes(path, str.encode(text, encoding, errors))

    @_accounted("open")
    def open(
        self,
        path: AnyPath,
        mode: str = "r",
        *,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
    ) -> IO[Any]:
        """Stream a file of any size, as the built-in `open` does. Text is UTF-8 by default.

        A reader sees the file as it was when opened. A writer makes parents, and its work becomes one step when
        it is closed; if its `with` block raises, the file stays as it was.
        """
        from workstead._fs.streams import open_stream

        return open_stream(self._door, path, mode, encoding, errors, newline)

    @_accounted("read")
    def stat(self, path: AnyPath, *, follow_symlinks: bool = True) -> Stat:
        return stat_of(self._door.reading().locate(path, follow=follow_symlinks).node)

    def exists(self, path: AnyPath, *, follow_symlinks: bool = True) -> bool:
        try:
            return self._door.reading().locate(path, follow=follow_symlinks).found is not None
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                return False
            raise

    @_accounted("read")
    def listdir(self, path: AnyPath = ".") -> list[str]:
        """The names in a directory, sorted."""
        view = self._door.reading()
        return sorted(to_text(child.name) for child in view.children(view.locate(path)))

    def walk(self, path: AnyPath = ".") -> Iterator[tuple[str, list[str], list[str]]]:
        """Yield `(directory, directories, files)` from the top down, as `os.walk` does. Links count as files.

        Remove a name from `directories` to skip it.
        """
        view = self._door.reading()
        waiting = [view.locate(path)]
        while waiting:
            here = waiting.pop()
            children = {to_text(child.name): child for child in view.children(here)}
            directories = sorted(name for name, child in children.items() if child.node.is_dir)
            yield to_text(here.given), directories, sorted(children.keys() - directories)
            waiting += [children[name] for name in reversed(directories)]

    @_accounted("read")
    def glob(self, pattern: str, path: AnyPath = ".") -> list[str]:
        """The sorted paths beneath `path` that match a pattern such as `src/**/*.py`."""
        from workstead._fs import search

        return sorted(found for found, _ in search.glob(self._door.reading(), pattern, path))

    @_accounted("read")
    def grep(
        self,
        pattern: str,
        path: AnyPath = ".",
        *,
        include: str | None = None,
        ignore_case: bool = False,
        literal: bool = False,
        limit: int | None = None,
    ) -> "list[Match]":
        """The lines that match a regular expression, in a file or beneath a directory. Binary files are skipped."""
        from itertools import islice

        from workstead._fs import search

        if limit is not None and limit < 0:
            raise InvalidArgumentError(f"limit is a number of matches, or None for all, not {limit}.")
        view = self._door.reading()
        matches = search.grep(view, pattern, path, include=include, ignore_case=ignore_case, literal=literal)
        return list(islice(matches, limit))

    @_accounted("write")
    def mkdir(self, path: AnyPath, mode: int = 0o755, *, parents: bool = False, exist_ok: bool = False) -> None:
        with self._door.writing("mkdir", path) as view:
            operations.mkdir(view, path, _permissions(mode), parents=parents, exist_ok=exist_ok)

    @_accounted("delete")
    def remove(self, path: AnyPath, recursive: bool = False) -> None:
        """Remove a file, a link or an empty directory; with `recursive`, a directory and all it holds."""
        with self._door.writing("remove", path) as view:
            operations.remove(view, path, recursive=recursive)

    @_accounted("write")
    def rename(self, source: AnyPath, destination: AnyPath) -> None:
        """Move a file or directory, replacing what `os.rename` would."""
        copied: list[Spot] = []
        with self._door.writing("rename", source) as view:
            operations.rename(view, source, destination, after_commit=copied)
        for spot in copied:
            view.unlink(spot)

    @_accounted("write")
    def copy(self, source: AnyPath, destination: AnyPath) -> None:
        """Copy a file over `destination`, or a whole directory to a new one. The copies share their storage."""
        with self._door.writing("copy", destination) as view:
            operations.copy(view, source, destination)

    @_accounted("write")
    def symlink(self, target: AnyPath, path: AnyPath) -> None:
        with self._door.writing("symlink", path) as view:
            operations.symlink(view, target, path)

    @_accounted("write")
    def link(self, existing: AnyPath, path: AnyPath) -> None:
        """Make a hard link."""
        with self._door.writing("link", path) as view:
            operations.link(view, existing, path)

    @_accounted("read")
    def readlink(self, path: AnyPath) -> str:
        view = self._door.reading()
        return to_text(view.readlink(view.locate(path, follow=False)))

    @_accounted("write")
    def chmod(self, path: AnyPath, mode: int) -> None:
        with self._door.writing("chmod", path) as view:
            view.set_mode(view.locate(path), _permissions(mode))

    @_accounted("write")
    def utime(self, path: AnyPath, mtime: float) -> None:
        """Set the time of last change, in seconds since 1970."""
        with self._door.writing("utime", path) as view:
            view.set_time(view.locate(path), int(mtime) * 10**9 + round((mtime - int(mtime)) * 1e9))

    def import_from(
        self,
        source: HostPath,
        path: AnyPath = ".",
        *,
        progress: Progress | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        """Bring in a folder, a tar or zip archive, or a single file, with modes, links and times.

        `source` is a path on the host, or an fsspec URL, to which `options` belong.
        """
        from workstead._fs.transfer import import_from

        with self._door.writing_at_length("import", path) as view:
            import_from(view, source, path, progress, options or {})

    def export_to(self, destination: HostPath, path: AnyPath = ".", *, progress: Progress | None = None) -> None:
        """Write `path` to a folder on the host, or to an archive if the name ends like one (`.tar.gz`, `.zip`)."""
        from workstead._fs.transfer import export_to

        export_to(self._door.reading(), destination, path, progress)


def _permissions(mode: int) -> int:
    if not 0 <= mode <= 0o177777:
        raise InvalidArgumentError(f"{mode} is not a file mode. Give permission bits, such as 0o644.")
    return mode & 0o7777
