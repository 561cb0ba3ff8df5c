"""The host's half of the Python isolate's files: each call from the worker, answered through the door.

Paths are absolute, and errors are in Linux's order. The worker names the path in them, as the script spelt it.
"""

import errno
import posixpath
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from workstead._errors import file_error
from workstead._fs import operations
from workstead._fs.paths import to_text
from workstead._fs.view import DIRECTORY_SIZE, FILE_MODE, View
from workstead._fs.volume import Spot
from workstead._worker.python import limits
from workstead._worker.python.limits import UnsupportedError
from workstead.backends._python.scratch_journal import ScratchJournal

_UMASK = 0o022


class FileCalls:
    def __init__(self, view: View, journal: ScratchJournal) -> None:
        self._view = view
        self._journal = journal
        self._written = 0
        calls = (self.stat, self.version, self.resolve, self.names, self.scan, self.read, self.open, self.write)
        calls_on_names = (self.truncate, self.mkdir, self.remove, self.rename)
        self.by_name: dict[str, Callable[..., Any]] = {call.__name__: call for call in (*calls, *calls_on_names)}

    def stat(self, path: str, follow: bool) -> tuple[str, int, int, int, int, int]:
        spot = self._view.locate(path, follow=follow)
        node = spot.node
        size = DIRECTORY_SIZE if node.is_dir else node.size
        return to_text(spot.path), node.mode, node.ino, node.links, size, node.mtime_ns

    def version(self, path: str) -> str | None:
        """Text that changes whenever a file does. None if no file is there."""
        with suppress(OSError):
            if (node := self._view.locate(path).node).is_file:
                return f"{node.size} {node.mtime_ns} {node.content.hex()}"
        return None

    def resolve(self, path: str) -> str:
        """As `os.path.realpath`, which takes what does not exist as it is written."""
        rest: list[str] = []
        while path.strip("/"):
            with suppress(OSError):
                path = to_text(self._view.locate(path).path)
                break
            path, name = posixpath.split(path.rstrip("/"))
            rest.insert(0, name)
        return posixpath.normpath(posixpath.join(path or "/", *rest))

    def names(self, path: str) -> list[str]:
        return [to_text(child.name) for child in self._view.children(self._view.locate(path))]

    def scan(self, path: str, deepest: int | None, follow: bool) -> list[tuple[str, bool, bool, bool]]:
        """A directory and what lies beneath it: each relative path, and whether it is a directory, a file, a link."""
        found: list[tuple[str, bool, bool, bool]] = []
        waiting = [("", self._view.locate(path, follow=False), 0)]
        while waiting:
            self._view.check_alive()
            name, spot, depth = waiting.pop()
            is_link = spot.node.is_link
            if is_link:
                with suppress(OSError):
                    spot = target if (target := self._view.locate(spot.path)).found else spot
            found.append((name, spot.node.is_dir, spot.node.is_file, is_link))
            if len(found) > limits.SCANNED:
                raise UnsupportedError(f"a glob or a listing passed the limit of {limits.SCANNED:,} names")
            if spot.node.is_dir and depth != deepest and (follow or not is_link or not name):
                try:
                    children = self._view.children(spot)
                except PermissionError:
                    if not name:
                        raise
                    continue
                waiting += [(posixpath.join(name, to_text(each.name)), each, depth + 1) for each in reversed(children)]
        return found

    def read(self, path: str) -> bytes:
        return self._content(self._view.locate(path))

    def open(self, path: str, mode: str) -> str:
        """Do to a file what opening it does, and return its path with no links in it."""
        if "r" in mode:
            spot = self._view.locate(path)
            if spot.node.is_dir or "+" in mode:
                self._view.require_writable_file(spot)
        else:
            spot = operations.locate_for_writing(self._view, path, follow="x" not in mode)
            if spot.found is None or "x" in mode:
                self._journal.created(self._view.create(spot, FILE_MODE))
            elif "w" in mode:
                self._replace(spot, b"")
            else:
                self._view.require_writable_file(spot)
        return to_text(spot.path)

    def write(self, path: str, position: int | None, data: bytes) -> int:
        """Write at a position, or at the end, and return the position after it."""
        spot = self._view.locate(path)
        size = spot.node.size
        if position is None or position == size:
            self._count(len(data))
            self._view.require_writable_file(spot)
            self._journal.before_writing(spot, append=True)
            self._view.write(spot, [data], append=True)
            return size + len(data)
        _require_small(position)
        old = self._content(spot)
        self._replace(spot, old[:position].ljust(position, b"\0") + data + old[position + len(data) :])
        return position + len(data)

    def truncate(self, path: str, size: int) -> None:
        _require_small(size)
        spot = self._view.locate(path)
        self._replace(spot, self._content(spot)[:size].ljust(size, b"\0") if size else b"")

    def mkdir(self, path: str, mode: int) -> None:
        operations.mkdir(self._view, path, mode & ~_UMASK)
        self._journal.created(self._view.locate(path))

    def remove(self, path: str, directory: bool) -> str:
        spot = self._locate_name(path)
        if spot.node.is_dir != directory:
            raise file_error(errno.ENOTDIR if directory else errno.EISDIR)
        self._journal.before_removing(spot)
        operations.remove(self._view, path)
        return to_text(spot.path)

    def rename(self, old: str, new: str) -> tuple[str, str]:
        source, target = self._locate_name(old), self._locate_name(new)
        if source.found is not None and source.volume is not target.volume:
            raise file_error(errno.EXDEV)
        self._journal.before_removing(target)
        operations.rename(self._view, old, new)
        if self._view.locate(source.path, follow=False).found is None:  # two names of one file both stay
            self._journal.moved(source, self._view.locate(target.path, follow=False))
        return to_text(source.path), to_text(target.path)

    def _locate_name(self, path: str) -> Spot:
        return self._view.locate(path.rstrip("/") or path, follow=False)

    def _content(self, spot: Spot) -> bytes:
        _require_small(spot.node.size)
        return b"".join(self._view.read(spot))

    def _replace(self, spot: Spot, data: bytes) -> None:
        self._count(len(data))
        self._view.require_writable_file(spot)
        self._journal.before_writing(spot, append=False)
        self._view.write(spot, [data])

    def _count(self, size: int) -> None:
        self._written += size
        if self._written > limits.WRITTEN:
            raise UnsupportedError(f"it passed the limit of {limits.WRITTEN >> 30} GiB written to files")


def _require_small(size: int) -> None:
    if size > limits.FILE:
        raise UnsupportedError(f"a file passes the limit of {limits.FILE >> 20} MiB for reading or editing in place")
