"""A folder or a file behind fsspec."""

import copy
import datetime
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from workstead._errors import Error, InvalidArgumentError, UnavailableError
from workstead._fs.guard import HomeGuard
from workstead._fs.mounts.listing import ChangedError, Listed, as_tree, listed_file, listed_folder, listed_link
from workstead._fs.mounts.urls import redacted, underlying_path, without_secrets
from workstead._store import CHUNK_SIZE

_READ_AHEAD = 8 << 20  # s3fs would hold 50 MiB for each open file
_TIMES = ("mtime", "LastModified", "last_modified", "created")
_STAMPS = ("ETag", "etag", "CRC")
# s3fs repeats what botocore has already repeated: by default, 25 tries of an endpoint that never answers.
_S3_CONFIG = {"retries": {"total_max_attempts": 3}}
_S3FS_TRIES = 2
_INSTALL = {
    **dict.fromkeys(("s3", "s3a"), "Run: pip install 'workstead[s3]'"),
    **dict.fromkeys(("http", "https"), "Run: pip install aiohttp requests"),
}

Info = dict[str, Any]


class Source:
    def __init__(self, url: str, options: Mapping[str, Any], called: str | None = None) -> None:
        """`called` is what errors say in place of the URL, where they may reach an agent."""
        self._is_discreet = called is not None
        self.called = called or without_secrets(url)
        self._url = url
        self._options = options
        with self.reaching():
            from fsspec.core import url_to_fs

            is_s3 = url.startswith(("s3://", "s3a://"))
            if is_s3:
                options = {**options, "config_kwargs": {**_S3_CONFIG, **(options.get("config_kwargs") or {})}}
            # fsspec's caches would answer with what some earlier caller saw.
            self.fs, root = url_to_fs(url, **{"skip_instance_cache": True, **options})
        if is_s3:
            self.fs.retries = _S3FS_TRIES
        self.root: str = root.rstrip("/") or root
        self.is_thread_safe: bool = self.fs.async_impl  # the others may share one file or connection

    def known_as(self, called: str) -> "Source":
        """The same connection, for errors that may reach an agent."""
        other = copy.copy(self)
        other.called, other._is_discreet = called, True
        return other

    def is_file(self) -> bool:
        with self.reaching():
            return bool(self.fs.info(self.root)["type"] == "file")

    def listing(self) -> list[Listed]:
        """Everything beneath it, parents before their children."""
        if self.is_file():
            raise UnavailableError(f"{self.called} is a file, not a folder. Name the folder it is in.")
        with self.reaching():
            names = ((path.removeprefix(self.root).removeprefix("/"), info) for path, info in self._find())
            entries = [entry for name, info in names if name and (entry := _listed(name, info))]
            self.fs.invalidate_cache()  # or a file would be opened as it was, not as it is
        return as_tree(entries, self.called)

    def read(self, name: str = "") -> Iterator[bytes]:
        with self.reaching(), self._open(name) as file:
            while piece := file.read(CHUNK_SIZE):
                yield piece

    def read_as_listed(self, entry: Listed) -> Iterator[bytes]:
        with self.reaching():
            try:
                file = self._open(entry.name)
            except FileNotFoundError:
                raise ChangedError from None
            with file:
                if entry.stamp and _stamp(self._details(file, entry.name)) not in ("", entry.stamp):
                    raise ChangedError
                while piece := file.read(CHUNK_SIZE):
                    yield piece

    @contextmanager
    def reaching(self) -> Iterator[None]:
        """Whatever a storage library raises becomes one error. Its own is not chained: it may quote credentials."""
        try:
            yield
        except (Error, ChangedError):
            raise
        except ImportError as error:
            remedy = _INSTALL.get(self._url.partition(":")[0], f"{error}.")
            raise UnavailableError(f"{self.called} needs another package. {remedy}") from None
        except Exception as error:
            cause = "there is nothing there" if isinstance(error, FileNotFoundError) else type(error).__name__
            if not self._is_discreet and not isinstance(error, FileNotFoundError):
                cause += f": {redacted(str(error), self._options)}"
            raise UnavailableError(
                f"{self.called} cannot be reached ({cause}). Check its URL, options and credentials."
            ) from None

    def _path(self, name: str) -> str:
        return f"{self.root.rstrip('/')}/{name}" if name else self.root

    def _open(self, name: str) -> Any:
        return self.fs.open(self._path(name), "rb", block_size=_READ_AHEAD)

    def _details(self, file: Any, name: str) -> Info:
        """A bucket's open file has them already, and holds its reads to that version."""
        details: Info = getattr(file, "details", None) or self.fs.info(self._path(name))
        return details

    def _find(self) -> Iterator[tuple[str, Info]]:
        from fsspec import AbstractFileSystem
        from fsspec.asyn import AsyncFileSystem

        kind = type(self.fs)
        if kind._find is not AsyncFileSystem._find if kind.async_impl else kind.find is not AbstractFileSystem.find:
            # The folders that s3fs makes up would replace files of the same name. Empty ones come as markers.
            yield from self.fs.find(self.root, withdirs="s3" not in kind.protocol, detail=True).items()
            return
        # The general `find` takes a folder that it cannot list for an empty one; `on_error` binds only at the top.
        waiting = [self.root]
        while waiting:
            folder = waiting.pop()
            for info in self.fs.ls(folder, detail=True):
                if info["name"].rstrip("/") != folder.rstrip("/"):
                    yield info["name"], info
                    if info["type"] == "directory" and not info.get("destination"):
                        waiting.append(info["name"])


def guarded_source(url: str, options: Mapping[str, Any], guard: HomeGuard, called: str | None = None) -> Source:
    """A chain such as `zip://::data.zip` reads this machine's files through fsspec, which knows of no home."""
    if path := underlying_path(url):
        guard.require_outside(path, called)
        if os.path.isdir(path):
            raise InvalidArgumentError(f"{called or url} wraps a local folder. Give that folder's own path.")
    if url.startswith("workstead://") and "workspace" not in options:
        options = {"home": guard.home, **options}  # and not a workspace of the same name in the default home
    return Source(url, options, called)


def _listed(name: str, info: Info) -> Listed | None:
    mtime_ns = _time_of(info)
    if target := info.get("destination"):
        return listed_link(name, mtime_ns, target)
    if info["type"] == "directory" or (name.endswith("/") and not info["size"]):  # a bucket's marker for a folder
        return listed_folder(name.removesuffix("/"), mtime_ns)
    if info["type"] == "file":
        mode = info["mode"] if isinstance(info.get("mode"), int) else (info.get("external_attr") or 0) >> 16
        return listed_file(name, mtime_ns, int(info["size"]), mode, _stamp(info))
    return None


def _time_of(info: Info) -> int:
    if in_zip := info.get("date_time"):
        return int(time.mktime(time.struct_time((*in_zip, 0, 0, -1)))) * 10**9
    moment = next(filter(None, map(info.get, _TIMES)), None)
    seconds = moment.timestamp() if isinstance(moment, datetime.datetime) else moment
    return round((seconds if isinstance(seconds, int | float) else time.time()) * 10**6) * 1000


def _stamp(info: Info) -> str:
    return str(next(filter(None, map(info.get, _STAMPS)), "")).strip('"')
