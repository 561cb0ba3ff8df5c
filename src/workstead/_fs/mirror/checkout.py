"""Write the database's version of some paths into the directory."""

import errno
import fcntl
import itertools
import os
import signal
import stat
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from workstead._fs.mirror.compare import STORABLE
from workstead._fs.mirror.index import Index, Record, agrees_in_size_and_time, clock_after, stamp_of
from workstead._fs.paths import DURABLE_TREES
from workstead._host.directory import MOVED_AWAY, change_mode, entered, open_file, remove, write_sparsely
from workstead._store import Chunks, Node

# A live process got there first. Its version is collected later, and the two are reconciled then.
_CONTESTED = (*MOVED_AWAY, errno.EEXIST, errno.ENOTEMPTY, errno.EISDIR)

_LEASE_ATTEMPTS = 25

_Action = Callable[[int, bytes, bytes], bool]


class Checkout:
    """Paths stay in `index.behind` until they are done, so one that fails or is skipped is tried again next time."""

    def __init__(
        self, root: Path, index: Index, chunks: Chunks, targets: dict[bytes, Node | None], *, live: bool
    ) -> None:
        """With `live`, processes may be writing to the same files meanwhile."""
        self._live = live
        self._root = root
        self._index = index
        self._chunks = chunks
        self._targets = targets
        self._linked: dict[int, bytes] | None = None
        self._written: list[bytes] = []

    def run(self) -> None:
        index, paths = self._index, sorted(self._targets, key=lambda path: path.rpartition(b"/")[::2])
        # Judged before anything is touched, since unlinking one name moves the stamp of its hard links.
        in_place = [path for path in paths if self._has_parent(path)]
        disturbed = set(in_place).difference(self._each(in_place, self._is_undisturbed))
        obsolete = [path for path in reversed(in_place) if path not in disturbed and self._is_obsolete(path)]
        disturbed |= set(obsolete).difference(self._each(obsolete, self._clear))
        index.behind.difference_update(path for path in paths if not self._targets[path] and not index.get(path))
        placed = self._each([path for path in paths if self._targets[path] and path not in disturbed], self._place)
        # Directories last and from the bottom up: filling one moves its time, and its mode may forbid it.
        index.behind.difference_update(self._each(reversed(placed), self._finish, writing=False))
        self._wait_out_the_tick()

    def _each(self, paths: Iterable[bytes], action: _Action, *, writing: bool = True) -> list[bytes]:
        """Call `action(directory, name, path)` on each path, and return those for which it held."""
        done = []
        for folder, group in itertools.groupby(paths, lambda path: path.rpartition(b"/")[0]):
            with _Contest(), entered(self._root, folder, writing=writing) as fd:
                for path in filter(self._has_parent, group):
                    with _Contest():
                        if action(fd, path.rpartition(b"/")[2], path):
                            done.append(path)
        return done

    def _has_parent(self, path: bytes) -> bool:
        parent = self._index.get(path.rpartition(b"/")[0])
        return parent.node.is_dir if parent else path in DURABLE_TREES

    def _is_obsolete(self, path: bytes) -> bool:
        record, target = self._index.get(path), self._targets[path]
        return record is not None and (target is None or not _can_stay(record.node, target))

    def _is_undisturbed(self, directory: int, name: bytes, path: bytes) -> bool:
        record = self._index.get(path)
        try:
            status = os.lstat(name, dir_fd=directory)
        except FileNotFoundError:
            return record is None
        if record is None and stat.S_IFMT(status.st_mode) not in STORABLE:
            os.unlink(name, dir_fd=directory)  # a FIFO or a socket, which the database could never have had
            return True
        if record is None or record.node.is_dir:
            return stat.S_ISDIR(status.st_mode)
        if not record.stamp:
            return agrees_in_size_and_time(status, record.node)
        stamp = stamp_of(status)
        # Setting only the access time moves ctime, and the journal does not hear of it.
        return record.stamp == stamp or (record.stamp[:-1] == stamp[:-1] and self._holds(directory, name, record.node))

    def _holds(self, directory: int, name: bytes, node: Node) -> bool:
        if node.is_link:
            return os.readlink(name, dir_fd=directory) == node.content
        with open(open_file(directory, name), "rb") as file:
            return all(file.read(len(piece)) == piece for piece in self._chunks.read(node))

    def _clear(self, directory: int, name: bytes, path: bytes) -> bool:
        if (record := self._index.get(path)) and record.node.is_dir:
            with entered(self._root, path, writing=True) as inside:
                for left in os.listdir(inside):
                    if stat.S_IFMT(os.lstat(left, dir_fd=inside).st_mode) not in STORABLE:
                        os.unlink(left, dir_fd=inside)
            os.rmdir(name, dir_fd=directory)
        elif self._live and record and record.node.is_file:
            with open(open_file(directory, name), "rb") as file:
                _hold_unchanged(file.fileno(), record.node)
                os.unlink(name, dir_fd=directory)
        else:
            os.unlink(name, dir_fd=directory)
        self._index.forget(path)
        return True

    def _place(self, directory: int, name: bytes, path: bytes) -> bool:
        record, target = self._index.get(path), self._targets[path]
        if target is None or (record is not None and record.node.is_dir):
            return True
        if target.is_dir:
            with suppress(FileExistsError):
                os.mkdir(name, 0o700, dir_fd=directory)
            self._index.set(path, Record(0, (), target))
            return True
        try:
            if record is not None:
                self._update(directory, name, record.node, target)
            elif not self._link(directory, name, target):
                self._create(directory, name, target)
        except BaseException as error:
            if not isinstance(error, OSError) or error.errno not in _CONTESTED:
                remove(directory, name)  # half a file must never be collected as the agent's work
                self._index.forget(path)
            raise
        if target.links > 1:
            self._links()[target.ino] = path
        self._record(directory, name, path, target)
        return True

    def _finish(self, directory: int, name: bytes, path: bytes) -> bool:
        target = self._targets[path]
        if target is not None and target.is_dir:
            change_mode(directory, name, stat.S_IMODE(target.mode) | (0o700 if path in DURABLE_TREES else 0))
            _set_time(directory, name, target)
            self._record(directory, name, path, target)
        elif target is not None and target.links > 1:
            self._record(directory, name, path, target)  # making its other names moved its ctime
        return True

    def _create(self, directory: int, name: bytes, target: Node) -> None:
        if target.is_link:
            os.symlink(target.content, name, dir_fd=directory)
            _set_time(directory, name, target)
        else:
            self._fill(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=directory), target)

    def _update(self, directory: int, name: bytes, current: Node, target: Node) -> None:
        if current.content != target.content:
            try:
                # In place, so that a process which has the file open keeps seeing it.
                self._fill(open_file(directory, name, os.O_RDWR), target, replacing=current)
            except OSError as error:
                if error.errno != errno.ETXTBSY:
                    raise
                os.unlink(name, dir_fd=directory)
                self._create(directory, name, target)
            return
        if current.mode != target.mode:
            change_mode(directory, name, stat.S_IMODE(target.mode))
        if current.mtime_ns != target.mtime_ns:
            _set_time(directory, name, target)

    def _fill(self, fd: int, target: Node, replacing: Node | None = None) -> None:
        try:
            if self._live:
                _hold_unchanged(fd, replacing)
            if replacing is not None:
                os.ftruncate(fd, 0)
            write_sparsely(fd, self._chunks.read(target))
            os.fchmod(fd, stat.S_IMODE(target.mode))
            os.utime(fd, ns=(target.mtime_ns, target.mtime_ns))
        finally:
            os.close(fd)

    def _link(self, directory: int, name: bytes, target: Node) -> bool:
        """Make a hard link, if another of the inode's names is in the directory already."""
        sibling = self._links().get(target.ino) if target.links > 1 else None
        if sibling is None:
            return False
        folder, _, sibling_name = sibling.rpartition(b"/")
        with entered(self._root, folder) as source:
            os.link(sibling_name, name, src_dir_fd=source, dst_dir_fd=directory, follow_symlinks=False)
        return True

    def _links(self) -> dict[int, bytes]:
        if self._linked is None:
            wanted = {node.ino for node in self._targets.values() if node and node.links > 1}
            self._linked = {record.node.ino: path for path, record in self._index.items() if record.node.ino in wanted}
        return self._linked

    def _record(self, directory: int, name: bytes, path: bytes, target: Node) -> None:
        status = os.lstat(name, dir_fd=directory)
        self._index.set(path, Record(status.st_ino, stamp_of(status), target))
        if not target.is_dir:
            self._written.append(path)

    def _wait_out_the_tick(self) -> None:
        records = [(path, record) for path in self._written if (record := self._index.get(path))]
        if records:
            now = clock_after(self._root, max(record.stamp[-1] for _, record in records))
            for path, record in records:
                if self._live or record.stamp[-1] >= now:  # the stamp may include a process's own write
                    self._index.set(path, record._replace(stamp=()))


class _Contest:
    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        return isinstance(error, OSError) and error.errno in _CONTESTED


def _hold_unchanged(fd: int, expected: Node | None) -> None:
    """Make others wait to open a file until `fd` is closed, then check that none has just written to it.

    A lease cannot be had on a file that a process keeps open. A write of its own in this instant may then be
    overwritten, as it would be on any machine.
    """
    fcntl.fcntl(fd, fcntl.F_SETSIG, signal.SIGURG)  # a waiter signals us, and the usual SIGIO would be fatal
    for _ in range(_LEASE_ATTEMPTS):
        try:
            fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_WRLCK)
            break
        except BlockingIOError:
            time.sleep(0.002)
        except OSError:  # this file system has none
            break
    status = os.fstat(fd)
    if not agrees_in_size_and_time(status, expected) if expected else status.st_size:
        raise OSError(errno.EEXIST, "A live process got there first")


def _can_stay(current: Node, target: Node) -> bool:
    """Whether what is on disk can be made into `target` without a new inode."""
    if current.is_dir or target.is_dir:
        return current.is_dir and target.is_dir
    if current.is_link or target.is_link:
        return current.ino == target.ino and (current.mode, current.content) == (target.mode, target.content)
    return current.ino == target.ino


def _set_time(directory: int, name: bytes, node: Node) -> None:
    os.utime(name, ns=(node.mtime_ns, node.mtime_ns), dir_fd=directory, follow_symlinks=False)
