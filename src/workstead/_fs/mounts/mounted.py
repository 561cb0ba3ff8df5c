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
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

from workstead._errors import Error, UnavailableError, file_error
from workstead._fs.guard import HomeGuard
from workstead._fs.mounts.listing import ChangedError, Listed
from workstead._fs.mounts.local import LocalSource
from workstead._fs.mounts.mount import Mount
from workstead._fs.mounts.source import Source, guarded_source
from workstead._fs.mounts.urls import local_path
from workstead._fs.paths import to_bytes, to_text
from workstead._host.directory import write_atomically
from workstead._store import CHUNK_SIZE, Node

CACHES = "mounts"

_PARALLEL_FETCHES = 8
_FETCH_LOCKS = 64


class Mounted:
    """A `Volume`. A node's number is its place in the listing, from 1; the root's is 0."""

    def __init__(self, point: bytes, mount: Mount, folder: Path) -> None:
        self.point = point
        self._mount = mount
        self.key = hashlib.sha256(point + json.dumps(mount._stored(), sort_keys=True).encode()).hexdigest()[:16]
        self._folder = folder
        self._cache = folder / CACHES / self.key
        self.directory = self._cache / "files"
        self._lock = threading.RLock()
        self._fetching = [threading.Lock() for _ in range(_FETCH_LOCKS)]
        self._connected: Source | LocalSource | None = None
        self._listing: list[Listed] | None = None
        self._children: dict[int, dict[bytes, Node]] = {}

    @property
    def root(self) -> Node:
        return Node(0, stat.S_IFDIR | 0o755, 0, 0, 1, b"")

    def list_source(self, *, keep_cache: bool) -> None:
        """Take the one listing. Its errors are for the user who set the mount up, so they name the URL."""
        listing = self._connect(None).listing()
        if not (keep_cache and self.directory.exists()):
            shutil.rmtree(self._cache, ignore_errors=True)
            self._save(listing)

    def lookup(self, directory: Node, name: bytes) -> Node | None:
        return self.children(directory).get(name)

    def children(self, directory: Node) -> dict[bytes, Node]:
        if self._listing is None:
            with self._as_file_errors():
                self._load()
        return self._children.get(directory.ino, {})

    def read(self, node: Node) -> Iterator[bytes]:
        with self.open(node) as file:
            while piece := file.read(CHUNK_SIZE):
                yield piece

    def open(self, node: Node) -> io.FileIO:
        with self._as_file_errors():
            return io.FileIO(self._fetch(self._load()[node.ino - 1]))

    def readlink(self, node: Node) -> bytes:
        return node.content

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise file_error(errno.EROFS, self.point)

    create = write = set_mode = set_time = link = unlink = move = _refuse

    def fetch_all(self, give_up: Callable[[], bool]) -> None:
        """Fill `directory`, for a container: a plain directory cannot fetch a file when it is opened."""
        with self._as_unavailable():
            listing = self._load()
            self._fetch_missing(listing, give_up)
            # Last, since filling a directory moves its time.
            for entry in (Listed("", self.root.mode, 0, self.root.mtime_ns), *listing):
                if stat.S_ISDIR(entry.mode) and not give_up():
                    _set_attributes(self.directory / entry.name, entry)

    def _fetch_missing(self, listing: list[Listed], give_up: Callable[[], bool]) -> None:
        from concurrent.futures import ThreadPoolExecutor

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

    def _connect(self, called: str | None) -> Source | LocalSource:
        url, guard = os.fspath(self._mount.url), HomeGuard(self._folder)
        if path := local_path(url):
            return LocalSource(path, guard, called)
        return guarded_source(url, self._mount.options, guard, called)

    def _source(self) -> Source | LocalSource:
        with self._lock:
            self._connected = self._connected or self._connect(f"The mount at {to_text(self.point)}")
            return self._connected

    @contextmanager
    def _as_unavailable(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:  # of the cache, whose path is not the agent's to know
            raise UnavailableError(
                f"The mount at {to_text(self.point)} cannot be cached ({error.strerror}). Check the home's disk."
            ) from None

    @contextmanager
    def _as_file_errors(self) -> Iterator[None]:
        """Always EIO, which no caller takes for a missing file."""
        try:
            with self._as_unavailable():
                yield
        except Error as error:
            raise file_error(errno.EIO, self.point, str(error)) from None

    def _load(self) -> list[Listed]:
        with self._lock:
            if self._listing is None:
                try:
                    listing = [Listed(*row) for row in json.loads((self._cache / "listing.json").read_bytes())]
                except (FileNotFoundError, ValueError):
                    shutil.rmtree(self.directory, ignore_errors=True)
                    self._save(listing := self._source().listing())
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
            status = os.lstat(f"{self.directory}/{entry.name}")  # pathlib would slow every container start
        except FileNotFoundError:
            return False
        return not stat.S_ISREG(entry.mode) or (status.st_size, status.st_mode) == (entry.size, entry.mode)

    def _fetch(self, entry: Listed) -> Path:
        path = self.directory / entry.name
        if self._is_cached(entry):
            return path
        (path if stat.S_ISDIR(entry.mode) else path.parent).mkdir(parents=True, exist_ok=True)
        if entry.target:
            with suppress(FileExistsError):
                path.symlink_to(entry.target)
            _set_attributes(path, entry)
        elif stat.S_ISREG(entry.mode):
            with self._fetching[hash(entry.name) % _FETCH_LOCKS if self._source().is_thread_safe else 0]:
                if not self._is_cached(entry):
                    write_atomically(path, self._unchanged(entry), beside=self._cache, durable=False)
                    _set_attributes(path, entry)
        return path

    def _unchanged(self, entry: Listed) -> Iterator[bytes]:
        size = 0
        try:
            for piece in self._source().read_as_listed(entry):
                if (size := size + len(piece)) > entry.size:
                    break
                yield piece
            if size != entry.size:
                raise ChangedError
        except ChangedError:
            raise UnavailableError(
                f"{to_text(self.point)}/{entry.name} has changed at its source since the mount was listed. "
                "To list it again, open the workspace with a new Mount(..., version=...)."
            ) from None


def _set_attributes(path: Path, entry: Listed) -> None:
    """The mode goes last: it is what marks a file as cached."""
    os.utime(path, ns=(entry.mtime_ns, entry.mtime_ns), follow_symlinks=False)
    if not entry.target:
        path.chmod(stat.S_IMODE(entry.mode))
