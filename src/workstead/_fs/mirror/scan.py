"""Read what processes changed in the directory into a stage."""

import errno
import os
import stat
from collections.abc import Iterator
from operator import itemgetter
from pathlib import Path

from workstead._fs.mirror.compare import Differences
from workstead._fs.mirror.index import Index, Record, clock_after, stamp_of, time_meant
from workstead._host.directory import MOVED_AWAY, entered, open_file
from workstead._store import CHUNK_SIZE, Delta, Node, Stage, storable_time

_new = tuple.__new__  # several times quicker than a named tuple's own constructor


class Reading:
    """The content behind some `Differences`, as deltas for the database and as new records for the index."""

    def __init__(self, root: Path, index: Index, stage: Stage, differences: Differences, mapped: set[int]) -> None:
        self._mapped = mapped
        self._root = root
        self._index = index
        self._stage = stage
        self._doubted = differences.doubted
        self._changed = differences.changed
        self._contents = differences.contents
        self._gone = set(differences.gone)
        self._records: dict[bytes, Record] = {}
        self._before = {path: record for top in differences.gone for path, record in index.subtree(top)}
        self._before.update((path, record) for path, _ in differences.changed if (record := index.get(path)))
        # The host's inode numbers reveal renames and hard links.
        self._known = {record.host_ino: record for record in self._before.values() if not record.node.is_dir}
        self._read_now: dict[int, Record] = {}
        if differences.changed:
            self._now = clock_after(root, max(status.st_ctime_ns for _, status in differences.changed))
            self._read_all(differences.changed)

    @property
    def deltas(self) -> list[Delta]:
        found = []
        for path in sorted(self._records | self._before):
            before, after = self._before.get(path), self._records.get(path)
            if (old := before and before.node) != (new := after and after.node):
                found.append(_new(Delta, (path, old, new)))
        return found

    @property
    def unsettled(self) -> list[bytes]:
        """What must be looked at again, whether or not anything more is heard of it."""
        return [path for path, _ in self._changed if not (record := self._records.get(path)) or not record.stamp]

    def apply_to_index(self) -> None:
        for path in self._gone:
            self._index.forget(path)
        for path, record in self._records.items():
            self._index.set(path, record)

    def _read_all(self, changed: list[tuple[bytes, os.stat_result]]) -> None:
        by_folder: dict[bytes, list[tuple[bytes, os.stat_result]]] = {}
        for path, status in changed:
            if stat.S_ISDIR(status.st_mode):
                self._records[path] = self._directory(path, status)
            else:
                by_folder.setdefault(path.rpartition(b"/")[0], []).append((path, status))
        for folder, files in by_folder.items():
            try:
                with entered(self._root, folder) as fd:
                    # In the order of their names, so that new inodes' rows are appended to every index.
                    for path, status in sorted(files, key=itemgetter(0)):
                        self._file(fd, path, status)
            except OSError as error:
                if error.errno not in MOVED_AWAY:
                    raise
            # A live process moved these after the walk. The next collection will see where to.
            for path, _ in files:
                if path not in self._records and path not in self._gone:
                    self._before.pop(path, None)

    def _directory(self, path: bytes, status: os.stat_result) -> Record:
        was = self._before.get(path)
        ino = was.node.ino if was and was.node.is_dir else self._stage.new_ino()
        node = Node(ino, status.st_mode, 0, _mtime(status, was), 1, b"")
        return Record(status.st_ino, stamp_of(status), node)

    def _file(self, directory: int, path: bytes, status: os.stat_result) -> None:
        known = self._known.get(status.st_ino)
        if known is not None and stat.S_IFMT(known.node.mode) != stat.S_IFMT(status.st_mode):
            known = None
        sibling = self._read_now.get(status.st_ino)
        if sibling is not None and status.st_nlink > 1 and sibling.node.mode == status.st_mode:
            self._records[path] = sibling
            return
        if known is not None and known.stamp == stamp_of(status) and status.st_ino not in self._doubted:
            size, content = known.node.size, known.node.content  # only its directory was renamed
        elif hashed := self._contents.get(path):
            size, content = status.st_size, self._stage.chunks.put(*hashed)
        else:
            try:
                status, size, content = self._content(directory, path.rpartition(b"/")[2], status)
            except OSError as error:
                is_no_link_now = error.errno == errno.EINVAL and stat.S_ISLNK(status.st_mode)
                if error.errno not in MOVED_AWAY and not is_no_link_now:
                    raise
                return
        ino = known.node.ino if known and sibling is None else self._stage.new_ino()
        node = _new(Node, (ino, status.st_mode, size, _mtime(status, known), status.st_nlink, content))
        settled = status.st_ctime_ns < self._now and status.st_ino not in self._mapped
        record = _new(Record, (status.st_ino, stamp_of(status) if settled else (), node))
        self._records[path] = self._read_now[status.st_ino] = record

    def _content(self, directory: int, name: bytes, status: os.stat_result) -> tuple[os.stat_result, int, bytes]:
        if stat.S_ISLNK(status.st_mode):
            target = os.readlink(name, dir_fd=directory)
            if os.lstat(name, dir_fd=directory).st_ino != status.st_ino:
                raise OSError(errno.ENXIO, "Replaced meanwhile")
            return status, len(target), target
        # If its directory were swapped for another and back, a stranger's content would be kept under this stamp.
        fd = open_file(directory, name, ino=status.st_ino)
        try:
            if not status.st_mode & stat.S_IRUSR:  # lending ourselves the permission has moved its ctime
                status = os.fstat(fd)
                self._now = max(self._now, clock_after(self._root, status.st_ctime_ns))
            if 0 < status.st_size <= CHUNK_SIZE and len(data := os.pread(fd, status.st_size, 0)) == status.st_size:
                return status, len(data), self._stage.chunks.put(data)
            return status, *self._stage.chunks.put_all(_pieces(fd, status.st_size))
        finally:
            os.close(fd)


def _mtime(status: os.stat_result, was: Record | None) -> int:
    return storable_time(time_meant(status.st_mtime_ns, was.node.mtime_ns) if was else status.st_mtime_ns)


def _pieces(fd: int, size: int) -> Iterator[bytes]:
    # Stopping at the size that the walk saw keeps a process that never stops appending from holding us here.
    while size > 0 and (piece := os.read(fd, min(size, CHUNK_SIZE))):
        size -= len(piece)
        yield piece
