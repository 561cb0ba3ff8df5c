"""fsspec's operations, on `ws.fs`."""

import errno
import functools
import shutil
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.core import get_compression
from fsspec.utils import stringify_path

import workstead
from workstead._errors import InvalidArgumentError, file_error
from workstead.integrations.fsspec._file import File, Text, compressed
from workstead.integrations.fsspec._moves import planned
from workstead.integrations.fsspec._workspaces import FORM, Address, Workspaces

Info = dict[str, Any]

# What callers give to any file system. pandas tries `anon` after a PermissionError, and should get that error again.
_GENERAL_OPTIONS = {"anon", "asynchronous", "listings_expiry_time", "loop", "max_paths", "use_listings_cache"}


def _one_call(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def call(self: "WorksteadFileSystem", /, *args: Any, **kwargs: Any) -> Any:
        with self._workspaces.one_call():
            return method(self, *args, **kwargs)

    return call


class _CachedIfOnAHome(type(AbstractFileSystem)):  # type: ignore[misc]
    def __call__(cls, **options: Any) -> Any:
        # The cache goes by `repr`, which a workspace shares with one of the same name that was closed long ago.
        # So does a client, and a URL does not say which token the environment holds by now.
        is_unique = "workspace" in options or "server" in options
        return super().__call__(**options | ({"skip_instance_cache": True} if is_unique else {}))


class WorksteadFileSystem(AbstractFileSystem, metaclass=_CachedIfOnAHome):  # type: ignore[misc]
    """Paths are `project/name/path`, and `project/name//absolute/path`.

        pandas.read_csv("workstead://acme/report/sales.csv")

    Args:
        workspace: an open workspace, which is then the only one in reach, and is never closed.
        options: those of `workstead.open`, or `server` and `token`. A workspace is open only during a call, or while
            one of its files is.
    """

    protocol = "workstead"

    def __init__(self, *, workspace: Any = None, **options: Any) -> None:
        super().__init__()
        self._workspaces = Workspaces(workspace, {key: options[key] for key in options.keys() - _GENERAL_OPTIONS})

    cat = _one_call(AbstractFileSystem.cat)
    cat_ranges = _one_call(AbstractFileSystem.cat_ranges)
    du = _one_call(AbstractFileSystem.du)
    find = _one_call(AbstractFileSystem.find)
    get = _one_call(AbstractFileSystem.get)
    glob = _one_call(AbstractFileSystem.glob)
    pipe = _one_call(AbstractFileSystem.pipe)
    put = _one_call(AbstractFileSystem.put)

    def info(self, path: str, **kwargs: Any) -> Info:
        path = self._strip_protocol(path)
        if not Address.parse(path).workspace:
            if path and not self._workspaces.names(path):
                raise file_error(errno.ENOENT, path, f"there is no such project; {FORM}")
            return _folder(path)
        with self._workspaces.reach(path) as (files, inner):
            return _described(path, files.stat(inner))

    def exists(self, path: str, **kwargs: Any) -> bool:
        # fsspec's own would call a file absent because its workspace is damaged, or on Ctrl-C.
        try:
            return bool(self.info(path))
        except OSError as error:
            _raise_unless_absent(error)
            return False

    def walk(
        self, path: str, maxdepth: int | None = None, topdown: bool = True, on_error: Any = None, **kwargs: Any
    ) -> Any:
        # By default fsspec takes a folder that it cannot list for an empty one, and so would `find`, `get` and mounts.
        return super().walk(path, maxdepth, topdown, on_error or _raise_unless_absent, **kwargs)

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(self.info(path).get("mtime", 0), UTC)

    @_one_call
    def ls(self, path: str, detail: bool = True, **kwargs: Any) -> list[Any]:
        path = self._strip_protocol(path)
        if (info := self.info(path))["type"] != "directory":
            entries = [info]
        elif not Address.parse(path).workspace:
            names = self._workspaces.names(path or None)
            entries = [*map(_folder, names if path else sorted({name.partition("/")[0] for name in names}))]
        else:
            entries = []
            with self._workspaces.listing(path) as (files, inner):
                for name in files.listdir(inner):
                    with suppress(FileNotFoundError):  # removed since it was listed
                        entries.append(_entry(files, f"{inner}/{name}", f"{path}/{name}"))
        return entries if detail else [entry["name"] for entry in entries]

    def open(
        self,
        path: str,
        mode: str = "rb",
        block_size: int | None = None,
        cache_options: Any = None,
        compression: str | None = None,
        **kwargs: Any,
    ) -> Any:
        as_text = {key: kwargs.pop(key) for key in ("encoding", "errors", "newline") if key in kwargs}
        compression = get_compression(stringify_path(path), compression)
        file = super().open(path, mode if "b" in mode else f"{mode.replace('t', '')}b", **kwargs)
        try:
            stream = file if compression is None else compressed(file, compression)
            return stream if "b" in mode else Text(stream, file, **as_text)
        except BaseException:
            file.discard()
            raise

    def _open(self, path: str, mode: str = "rb", autocommit: bool = True, **kwargs: Any) -> File:
        create = "r" not in mode
        if create and Address.parse(path).path == ".":
            raise file_error(errno.EISDIR, path, FORM)
        with ExitStack() as held:
            files, inner = held.enter_context(self._workspaces.reach(path, create=create))
            stream = held.enter_context(files.open(inner, mode))
            return File(path, mode, stream, held.pop_all(), autocommit)

    def pipe_file(self, path: str, value: bytes, mode: str = "overwrite", **kwargs: Any) -> None:
        with self.open(path, "xb" if mode == "create" else "wb", **kwargs) as file:
            file.write(value)

    @_one_call
    def touch(self, path: str, truncate: bool = True, **kwargs: Any) -> None:
        if truncate or not self.exists(path):
            self.pipe_file(path, b"")
        else:
            with self._workspaces.reach(self._strip_protocol(path)) as (files, inner):
                files.utime(inner, time.time())

    def mkdir(self, path: str, create_parents: bool = True, **kwargs: Any) -> None:
        if Address.parse(path := self._strip_protocol(path)).path == ".":
            self.makedirs(path)
            return
        with self._workspaces.reach(path, create=create_parents) as (files, inner):
            files.mkdir(inner, parents=create_parents)

    @_one_call
    def makedirs(self, path: str, exist_ok: bool = False) -> None:
        address = Address.parse(path := self._strip_protocol(path))
        if self.isdir(path):
            if not exist_ok:
                raise file_error(errno.EEXIST, path)
        elif address.workspace:  # a project comes with its first workspace
            with self._workspaces.reach(path, create=True) as (files, inner):
                files.mkdir(inner, parents=True, exist_ok=exist_ok or inner == ".")

    def rmdir(self, path: str) -> None:
        with self._workspaces.reach(self._strip_protocol(path)) as (files, inner):
            if not files.stat(inner, follow_symlinks=False).is_dir:
                raise file_error(errno.ENOTDIR, path)
            files.remove(inner)

    def rm_file(self, path: str) -> None:
        self._remove(self._strip_protocol(path), recursive=False)

    @_one_call
    def rm(self, path: str | list[str], recursive: bool = False, maxdepth: int | None = None) -> None:
        if maxdepth is not None:
            super().rm(path, recursive, maxdepth)
            return
        # Each tree is one step, and a link goes without what it leads to.
        for each in reversed(self.expand_path(path)):
            self._remove(each, recursive)

    def _remove(self, path: str, recursive: bool) -> None:
        if Address.parse(path).path == ".":
            raise file_error(errno.EBUSY, path, "use `workstead delete` to delete a workspace")
        with self._workspaces.reach(path) as (files, inner):
            files.remove(inner, recursive)

    @_one_call
    def copy(
        self,
        path1: Any,
        path2: Any,
        recursive: bool = False,
        maxdepth: int | None = None,
        on_error: str | None = None,
        **kwargs: Any,
    ) -> None:
        # By default fsspec's recursive copy passes over what is missing, which includes the destination's workspace.
        named = set(self.expand_path(path1))
        super().copy(path1, path2, recursive, maxdepth, on_error or "raise", _named=named, **kwargs)

    @_one_call
    def cp_file(self, path1: str, path2: str, _named: Collection[str] = (), **kwargs: Any) -> None:
        """A link to a directory stays a link, unless it is among those that the caller named."""
        source, destination = self._strip_protocol(path1), self._strip_protocol(path2)
        with self._workspaces.reach(source) as (files, inner):
            info = self.info(source) if source in _named else _entry(files, inner, source)
            if info["type"] == "directory":
                self.makedirs(destination, exist_ok=True)
                return
            self.makedirs(self._parent(destination), exist_ok=True)
            with self._workspaces.reach(destination) as (other_files, target):
                if info["type"] == "link":
                    if other_files.exists(target, follow_symlinks=False):
                        other_files.remove(target)
                    other_files.symlink(info["destination"], target)
                elif other_files is files:
                    files.copy(inner, target)
                else:
                    with files.open(inner, "rb") as reader, other_files.open(target, "wb") as writer:
                        shutil.copyfileobj(reader, writer, self.blocksize)
                    if info["mode"] != other_files.stat(target).mode:
                        other_files.chmod(target, info["mode"])

    @_one_call
    def mv(self, path1: Any, path2: Any, recursive: bool = False, maxdepth: int | None = None, **kwargs: Any) -> None:
        # fsspec's own copies some of the files, and then removes all of them.
        if maxdepth is not None:
            raise InvalidArgumentError("mv moves whole trees. Leave out maxdepth, or use cp and rm.")
        for source, target in planned(self, path1, path2):
            (name, old), (other_name, new) = Address.parse(source), Address.parse(target)
            with self._workspaces.reach(source) as (files, _):
                is_dir = files.stat(old, follow_symlinks=False).is_dir
                if name == other_name:
                    self.makedirs(self._parent(target), exist_ok=True)
                    files.rename(old, new)
                    continue
            if not is_dir and self.isdir(target):
                raise file_error(errno.EISDIR, target)
            for each in self.find(source, withdirs=True) if is_dir else [source]:
                self.cp_file(each, target + each[len(source) :])
            self._remove(source, recursive=True)


def _raise_unless_absent(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise error


def _folder(name: str) -> Info:
    return {"name": name, "size": 0, "type": "directory"}


def _described(name: str, stat: workstead.Stat) -> Info:
    info = {"name": name, "size": stat.size if stat.is_file else 0, "type": stat.kind, "mode": stat.mode}
    return info | {"mtime": stat.mtime, "etag": f"{stat.mtime_ns}-{stat.size}"}  # a mount notices changes by `etag`


def _entry(files: workstead.Files, path: str, name: str) -> Info:
    """A link to a directory is not listed as a directory, or walks would go round in circles."""
    if not (stat := files.stat(path, follow_symlinks=False)).is_symlink:
        return _described(name, stat)
    link = {"islink": True, "destination": files.readlink(path)}
    with suppress(OSError):
        if (target := files.stat(path)).is_file:
            return _described(name, target) | link
    return _described(name, stat) | link | {"type": "link"}
