"""A folder or a file behind fsspec."""

import datetime
import os
import stat
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from workstead._errors import Error, UnavailableError
from workstead._fs.mounts.mount import without_secrets
from workstead._fs.paths import NAME_MAX, to_bytes
from workstead._store import CHUNK_SIZE


class Listed(NamedTuple):
    name: str  # relative to the source
    mode: int
    size: int
    mtime_ns: int
    target: str  # of a link


class Source:
    def __init__(self, url: str, options: Mapping[str, Any], called: str | None = None) -> None:
        """`called` is what errors say in place of the URL, where they may reach an agent."""
        self._called = called
        self._url = without_secrets(url)
        with self.reaching():
            from fsspec.core import url_to_fs

            # fsspec's caches would answer with what some earlier caller saw.
            self.fs, root = url_to_fs(url, **{"skip_instance_cache": True, **options})
        self.root: str = root.rstrip("/") or root

    def is_file(self) -> bool:
        with self.reaching():
            return bool(self.fs.info(self.root)["type"] == "file")

    def listing(self) -> list[Listed]:
        """Everything beneath it, parents before their children."""
        if self.is_file():
            raise UnavailableError(f"{self._called or self._url} is a file, not a folder. Name the folder it is in.")
        found: dict[str, Listed] = {}
        with self.reaching():
            infos = self._walk_local() if "file" in self.fs.protocol else self._find()
            for path, info in sorted(infos, key=lambda pair: pair[0]):
                if (name := path.removeprefix(self.root).strip("/")) and (entry := _listed(name, info)):
                    _add(found, entry)
        return sorted(found.values())

    def read(self, name: str = "") -> Iterator[bytes]:
        with self.reaching(), self.fs.open(f"{self.root}/{name}" if name else self.root, "rb") as file:
            while piece := file.read(CHUNK_SIZE):
                yield piece

    @contextmanager
    def reaching(self) -> Iterator[None]:
        """Whatever a storage library raises becomes one error."""
        try:
            yield
        except Error:
            raise
        except ImportError as error:
            remedy = "Install workstead[s3]." if self._url.startswith("s3") else f"{error}."
            raise UnavailableError(f"{self._called or self._url} needs another package. {remedy}") from None
        except Exception as error:
            cause = "there is nothing there" if isinstance(error, FileNotFoundError) else type(error).__name__
            if not self._called and not isinstance(error, FileNotFoundError):
                cause += f": {without_secrets(str(error))}"
            raise UnavailableError(
                f"{self._called or self._url} cannot be reached ({cause}). Check its URL, options and credentials."
            ) from error

    def _find(self) -> list[tuple[str, dict[str, Any]]]:
        import fsspec

        # The general `find` skips a folder that it cannot list, unless told not to. Those of bucket stores raise.
        is_general = type(self.fs).find is fsspec.AbstractFileSystem.find or not self.fs.async_impl
        return list(
            self.fs.find(self.root, withdirs=True, detail=True, **{"on_error": "raise"} if is_general else {}).items()
        )

    def _walk_local(self) -> list[tuple[str, dict[str, Any]]]:
        """fsspec follows links to files, which would show the agent whatever they point at on the host."""
        found, waiting = [], [self.root]
        while waiting:
            with os.scandir(waiting.pop()) as entries:
                for entry in entries:
                    status = entry.stat(follow_symlinks=False)
                    kind = {stat.S_IFDIR: "directory", stat.S_IFREG: "file"}.get(stat.S_IFMT(status.st_mode))
                    info = {"type": kind, "size": status.st_size, "mode": status.st_mode, "mtime": status.st_mtime}
                    found.append((entry.path, info | {"destination": entry.is_symlink() and os.readlink(entry.path)}))
                    if kind == "directory":
                        waiting.append(entry.path)
        return found


def _listed(name: str, info: dict[str, Any]) -> Listed | None:
    moment = info.get("mtime") or info.get("LastModified") or info.get("last_modified")
    seconds = moment.timestamp() if isinstance(moment, datetime.datetime) else moment
    mtime_ns = int((seconds if isinstance(seconds, int | float) else time.time()) * 1e9)
    if target := info.get("destination"):
        return Listed(name, stat.S_IFLNK | 0o777, len(to_bytes(target)), mtime_ns, target)
    if info["type"] == "directory" or str(info.get("name")).endswith("/"):  # a bucket's marker for a folder
        return Listed(name, stat.S_IFDIR | 0o755, 0, mtime_ns, "")
    if info["type"] == "file":
        executable = isinstance(info.get("mode"), int) and info["mode"] & 0o100
        return Listed(name, stat.S_IFREG | (0o755 if executable else 0o644), int(info["size"]), mtime_ns, "")
    return None


def _add(found: dict[str, Listed], entry: Listed) -> None:
    """A bucket's keys need not make a tree. Those that cannot are refused, since dropping them would hide files."""
    parts = entry.name.split("/")
    if any(part in ("", ".", "..") or len(to_bytes(part)) > NAME_MAX for part in parts):
        raise UnavailableError(f"The source has a key that cannot be a path: {entry.name!r}. Use a narrower URL.")
    for depth in range(len(parts), 0, -1):
        name = "/".join(parts[:depth])
        wanted = entry if name == entry.name else Listed(name, stat.S_IFDIR | 0o755, 0, entry.mtime_ns, "")
        if stat.S_IFMT(found.setdefault(name, wanted).mode) != stat.S_IFMT(wanted.mode):
            raise UnavailableError(f"The source has both a file and a folder named {name!r}. Use a narrower URL.")
