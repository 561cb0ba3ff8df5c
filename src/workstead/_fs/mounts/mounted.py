"""One read-only mount: its listing, and the files fetched so far, in a folder that is only a cache."""

import errno
import hashlib
import io
import json
import os
import shutil
import stat
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

from workstead._errors import UnavailableError, file_error
from workstead._fs.mounts.mount import Mount
from workstead._fs.mounts.source import Listed, Source
from workstead._fs.paths import to_bytes, to_text
from workstead._host.directory import write_atomically
from workstead._store import CHUNK_SIZE, Node

_PARALLEL_FETCHES = 8


class Mounted:
    """A `Volume`. A node's number is its place in the listing, from 1; the root's is 0."""

    def __init__(self, point: bytes, mount: Mount, caches: Path) -> None:
        self.point = point
        self._mount = mount
        self.key = hashlib.sha256(point + json.dumps(mount._stored(), sort_keys=True).encode()).hexdigest()[:16]
        self._cache = caches / self.key
        self.directory = self._cache / "files"
        self._lock = threading.Lock()
        self._listing: list[Listed] | None = None
        self._children: dict[int, dict[bytes, Node]] = {}

    @property
    def root(self) -> Node:
        return Node(0, stat.S_IFDIR | 0o755, 0, 0, 1, b"")

    def list_source(self) -> None:
        """Take the one listing. Its errors are for the user who set the mount up, so they name the URL."""
        listing = Source(os.fspath(self._mount.url), self._mount.options).listing()
        shutil.rmtree(self._cache, ignore_errors=True)
        self._save(listing)

    def lookup(self, directory: Node, name: bytes) -> Node | None:
        return self.children(directory).get(name)

    def children(self, directory: Node) -> dict[bytes, Node]:
        self._for_files(self._load)
        return self._children.get(directory.ino, {})

    def read(self, node: Node) -> Iterator[bytes]:
        with self.open(node) as file:
            while piece := file.read(CHUNK_SIZE):
                yield piece

    def open(self, node: Node) -> io.FileIO:
        return io.FileIO(self._for_files(lambda: self._fetch(self._load()[node.ino - 1])))

    def readlink(self, node: Node) -> bytes:
        return node.content

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise file_error(errno.EROFS, self.point)

    create = write = set_mode = set_time = link = unlink = move = _refuse

    def fetch_all(self, give_up: Callable[[], bool]) -> None:
        """Fill `directory`, for a container: a plain directory cannot fetch a file when it is opened."""
        from concurrent.futures import ThreadPoolExecutor

        listing = self._load()
        self.directory.mkdir(parents=True, exist_ok=True)
        missing = [entry for entry in listing if not self._is_cached(entry)]
        if (size := sum(entry.size for entry in missing)) > shutil.disk_usage(self.directory).free:
            raise UnavailableError(
                f"The container needs the whole of the mount at {to_text(self.point)}, and its {size:,} bytes do not "
                "fit on this disk. Mount a smaller folder, or read it through ws.fs or the shell isolate."
            )
        if missing:
            pool = ThreadPoolExecutor(_PARALLEL_FETCHES)
            try:
                list(pool.map(lambda entry: give_up() or self._fetch(entry), missing))
            finally:
                pool.shutdown(cancel_futures=True)

    @cached_property
    def _source(self) -> Source:
        return Source(os.fspath(self._mount.url), self._mount.options, f"The mount at {to_text(self.point)}")

    def _for_files(self, action: Callable[[], Any]) -> Any:
        try:
            return action()
        except UnavailableError as error:
            raise file_error(errno.EIO, self.point, str(error)) from error
        except OSError as error:  # of the cache, whose path is not the agent's to know
            raise file_error(error.errno or errno.EIO, self.point) from None

    def _load(self) -> list[Listed]:
        with self._lock:
            if self._listing is None:
                try:
                    listing = [Listed(*row) for row in json.loads((self._cache / "listing.json").read_bytes())]
                except (FileNotFoundError, ValueError):
                    shutil.rmtree(self.directory, ignore_errors=True)
                    self._save(listing := self._source.listing())
                numbers = {"": 0}
                for number, entry in enumerate(listing, 1):
                    folder, _, name = entry.name.rpartition("/")
                    numbers[entry.name] = number
                    node = Node(number, entry.mode, entry.size, entry.mtime_ns, 1, to_bytes(entry.target))
                    self._children.setdefault(numbers[folder], {})[to_bytes(name)] = node
                self._listing = listing
            return self._listing

    def _save(self, listing: list[Listed]) -> None:
        self._cache.mkdir(0o700, parents=True, exist_ok=True)
        write_atomically(self._cache / "listing.json", [json.dumps(listing).encode()])

    def _is_cached(self, entry: Listed) -> bool:
        try:
            return (self.directory / entry.name).lstat().st_size == entry.size or stat.S_ISDIR(entry.mode)
        except FileNotFoundError:
            return False

    def _fetch(self, entry: Listed) -> Path:
        path = self.directory / entry.name
        if self._is_cached(entry):
            return path
        (path if stat.S_ISDIR(entry.mode) else path.parent).mkdir(parents=True, exist_ok=True)
        if entry.target:
            with suppress(FileExistsError):
                path.symlink_to(entry.target)
        elif stat.S_ISREG(entry.mode):
            write_atomically(path, self._unchanged(entry), beside=self._cache, durable=False)
            path.chmod(stat.S_IMODE(entry.mode))
            os.utime(path, ns=(entry.mtime_ns, entry.mtime_ns))
        return path

    def _unchanged(self, entry: Listed) -> Iterator[bytes]:
        size = 0
        for piece in self._source.read(entry.name):
            if (size := size + len(piece)) > entry.size:
                break
            yield piece
        if size != entry.size:
            raise UnavailableError(
                f"{to_text(self.point)}/{entry.name} has changed at its source since the mount was listed. "
                "To list it again, open the workspace with a new Mount(..., version=...)."
            )
