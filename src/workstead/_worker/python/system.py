"""The calls that Monty's own `os` and `pathlib` make, and those that the guest makes in their place."""

import errno
import operator
import os
import posixpath
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import Any

from pydantic_monty import MontyNamedTuple, ScanEntry, StatResult

from workstead._worker.python import limits
from workstead._worker.python.files import Files
from workstead._worker.python.limits import UnsupportedError

_NOT_THERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EACCES, errno.ENAMETOOLONG)
_MKDIR_BITS = 0o1777


class System:
    def __init__(self, files: Files, env: dict[str, str]) -> None:
        self._files = files
        self._on_paths: dict[str, Callable[..., Any]] = {
            "open": self._open,
            "listdir": lambda path: files.call("names", path),
            "entries": self._entries,
            "mkdir": lambda path, mode: files.call("mkdir", path, operator.index(mode) & _MKDIR_BITS),
            "remove": self._remove,
            "rename": self._rename,
            "stat": self._stat,
            "Path.exists": lambda path: self._mode(path) != 0,
            "Path.is_file": lambda path: stat.S_ISREG(self._mode(path)),
            "Path.is_dir": lambda path: stat.S_ISDIR(self._mode(path)),
            "Path.is_symlink": lambda path: stat.S_ISLNK(self._mode(path, follow=False)),
            "Path.stat": self._stat,
            "Path.iterdir": lambda path: [PurePosixPath(path, name) for name in files.call("names", path)],
            "Path.scan": self._scan,
            "Path.resolve": lambda path: PurePosixPath(files.call("resolve", path)),
            "Path.absolute": PurePosixPath,
        }
        self._others: dict[str, Callable[..., Any]] = {
            "os.getenv": env.get,
            "os.environ": env.copy,
            "os.urandom": _random,
        }

    def for_guest(self, name: str, cwd: str, given: list[str], *details: Any) -> Any:
        if any("\0" in path for path in given):
            raise ValueError("embedded null byte")
        with _naming(*given):
            return self._on_paths[name](*(path and posixpath.join(cwd, path) for path in given), *details)

    def for_monty(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if name in self._others:
            return self._others[name](*args)
        if not name.startswith("Path.") or name not in self._on_paths:
            raise UnsupportedError(f"it reaches {name} in a way that the isolate does not follow")
        with _naming(path := str(args[0])):
            return self._on_paths[name](path, **kwargs)

    def _open(self, path: str, *details: Any) -> Any:
        if path.startswith("/dev/"):
            raise UnsupportedError(f"it opens {path}")
        return self._files.open(path, *details)

    def _entries(self, path: str) -> tuple[list[str], list[str]]:
        """The names of a directory's folders, and of the rest."""
        (_, is_folder, *_), *entries = self._files.call("scan", path, 1, False)
        if not is_folder:
            raise OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR))
        return [entry[0] for entry in entries if entry[1]], [entry[0] for entry in entries if not entry[1]]

    def _stat(self, path: str, follow: bool = True) -> MontyNamedTuple:
        resolved, mode, inode, links, size, mtime_ns = self._files.call("stat", path, follow)
        if self._files.flush(resolved):
            return self._stat(path, follow)
        values = (mode, inode, 0, links, 0, 0, size, *[mtime_ns / 1e9] * 3)
        return MontyNamedTuple("os.stat_result", StatResult._fields, values)

    def _mode(self, path: str, *, follow: bool = True) -> int:
        try:
            return int(self._files.call("stat", path, follow)[1])
        except OSError as error:
            if error.errno not in _NOT_THERE:
                raise
            return 0

    def _scan(self, path: str, *, max_depth: int | None, follow_symlinks: bool, **hints: Any) -> list[ScanEntry]:
        return [ScanEntry(*entry) for entry in self._files.call("scan", path, max_depth, follow_symlinks)]

    def _remove(self, path: str, directory: bool) -> None:
        self._files.flush()
        self._files.moved(self._files.call("remove", path, directory), None)

    def _rename(self, old: str, new: str) -> None:
        self._files.flush()
        self._files.moved(*self._files.call("rename", old, new))


@contextmanager
def _naming(path: str, other: str | None = None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, path, None, other) from None


def _random(size: int) -> bytes:
    if size > limits.FILE:
        raise UnsupportedError(f"it asks for more than {limits.FILE >> 20} MiB of random bytes")
    return os.urandom(size)
