"""`/tmp`: a plain directory that the container shares. It is not in history, so writes to it land at once."""

import io
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from workstead._errors import file_error
from workstead._fs.paths import SCRATCH
from workstead._host.directory import change_mode, entered, measure, open_file, remove, write_sparsely
from workstead._store import CHUNK_SIZE, Node

_MEASURED_EVERY = 1 << 20


class Scratch:
    """A `Volume` whose nodes carry their own path, as the agent knows it, in place of content."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder  # stands for the agent's `/`
        self.directory = folder / "tmp"
        self.written = 0  # how much this process has made it grow, ever
        self._size = 0
        self._unmeasured = 0

    def size_after(self, growth: int) -> int:
        """How much it will hold once it has grown. A walk is slow, so between walks this is an estimate."""
        self._unmeasured += growth
        if self._unmeasured > max(_MEASURED_EVERY, self._size // 16):
            self._size, self._unmeasured = measure(self.folder, SCRATCH).bytes, growth
        return self._size + self._unmeasured

    def prepare(self) -> Node:
        """The root, which is made if this is its first use or someone has cleared it away."""
        with self._at(SCRATCH) as (fd, name):
            with suppress(FileExistsError):
                os.mkdir(name, 0o755, dir_fd=fd)
            return _node(SCRATCH, os.lstat(name, dir_fd=fd))

    def lookup(self, directory: Node, name: bytes) -> Node | None:
        path = directory.content + b"/" + name
        with suppress(FileNotFoundError), self._at(path) as (fd, _):
            return _node(path, os.lstat(name, dir_fd=fd))
        return None

    def children(self, directory: Node) -> dict[bytes, Node]:
        found = {}
        with self._at(directory.content + b"/") as (fd, _):
            for name in map(os.fsencode, os.listdir(fd)):
                with suppress(FileNotFoundError):
                    found[name] = _node(directory.content + b"/" + name, os.lstat(name, dir_fd=fd))
        return found

    def read(self, node: Node) -> Iterator[bytes]:
        with self.open(node) as file:
            while piece := file.read(CHUNK_SIZE):
                yield piece

    def open(self, node: Node, flags: int = os.O_RDONLY) -> io.FileIO:
        with self._at(node.content) as (fd, name):
            return io.FileIO(open_file(fd, name, flags), "r+" if flags & os.O_RDWR else "r")

    def readlink(self, node: Node) -> bytes:
        with self._at(node.content) as (fd, name):
            return os.readlink(name, dir_fd=fd)

    def create(
        self, directory: Node, name: bytes, mode: int, data: Iterable[bytes] = (), mtime_ns: int | None = None
    ) -> Node:
        path = directory.content + b"/" + name
        with self._at(path, writing=True) as (fd, _):
            if stat.S_ISLNK(mode):
                os.symlink(b"".join(data), name, dir_fd=fd)
            elif stat.S_ISDIR(mode):
                os.mkdir(name, dir_fd=fd)
                change_mode(fd, name, stat.S_IMODE(mode))
            else:
                with io.FileIO(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=fd), "w") as file:
                    write_sparsely(file.fileno(), data)
                    os.fchmod(file.fileno(), stat.S_IMODE(mode))
            if mtime_ns is not None:
                os.utime(name, ns=(mtime_ns, mtime_ns), dir_fd=fd, follow_symlinks=False)
            return _node(path, os.lstat(name, dir_fd=fd))

    def write(self, node: Node, data: Iterable[bytes], *, append: bool = False) -> None:
        with io.BufferedWriter(self.open(node, os.O_RDWR | (os.O_APPEND if append else os.O_TRUNC))) as file:
            file.writelines(data)

    def set_mode(self, node: Node, permissions: int) -> None:
        with self._at(node.content) as (fd, name):
            change_mode(fd, name, permissions)

    def set_time(self, node: Node, mtime_ns: int) -> None:
        with self._at(node.content) as (fd, name):
            os.utime(name, ns=(mtime_ns, mtime_ns), dir_fd=fd, follow_symlinks=False)

    def link(self, directory: Node, name: bytes, node: Node) -> None:
        with self._at(node.content) as (source, old), self._at(directory.content + b"/" + name, True) as (target, _):
            os.link(old, name, src_dir_fd=source, dst_dir_fd=target, follow_symlinks=False)

    def unlink(self, directory: Node, name: bytes, node: Node) -> None:
        with self._at(node.content, writing=True) as (fd, _):
            remove(fd, name)

    def move(self, directory: Node, name: bytes, node: Node, new_directory: Node, new_name: bytes) -> None:
        new_path = new_directory.content + b"/" + new_name
        with self._at(node.content, writing=True) as (source, _), self._at(new_path, writing=True) as (target, _):
            os.rename(name, new_name, src_dir_fd=source, dst_dir_fd=target)

    @contextmanager
    def _at(self, path: bytes, writing: bool = False) -> Iterator[tuple[int, bytes]]:
        """The directory that holds `path`, and its name there. Errors name `path`, and nothing on the host."""
        folder, _, name = path.rpartition(b"/")
        try:
            with entered(self.folder, folder, writing=writing) as fd:
                yield fd, name
        except OSError as error:
            if error.errno is None:
                raise
            raise file_error(error.errno, path) from None


def _node(path: bytes, status: os.stat_result) -> Node:
    if stat.S_ISDIR(status.st_mode):
        return Node(status.st_ino, status.st_mode, 0, status.st_mtime_ns, 1, path)
    return Node(status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns, status.st_nlink, path)
