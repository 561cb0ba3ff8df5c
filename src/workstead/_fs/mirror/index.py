"""What each file in the directory looked like when it last agreed with the database."""

import marshal
import os
import stat
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from workstead._fs.mirror.index_file import IndexFile, Place, Summary, pack
from workstead._store import Node

_LONGEST_CLOCK_WAIT = 0.025
# ext4 and XFS hold no time before 1901, and their older formats none after 2038. Another becomes the nearest.
_EARLIEST_NS, _LATEST_NS = -(2**31) * 10**9, (2**31 - 1) * 10**9

Stamp = tuple[int, ...]


class Record(NamedTuple):
    host_ino: int
    stamp: Stamp  # empty if a later write could leave the same stamp, so that the file must be read again
    node: Node


def stamp_of(status: os.stat_result) -> Stamp:
    if stat.S_ISDIR(status.st_mode):
        return (status.st_mode, status.st_mtime_ns)
    # No process can set ctime, so it gives away even a rewrite that restores the size and mtime.
    return (status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def time_meant(on_disk_ns: int, recorded_ns: int) -> int:
    """The recorded time, if the one on disk is as near to it as the file system can come."""
    is_clamped = recorded_ns < on_disk_ns == _EARLIEST_NS or recorded_ns > on_disk_ns == _LATEST_NS
    return recorded_ns if is_clamped else on_disk_ns


def agrees_in_size_and_time(status: os.stat_result, node: Node) -> bool:
    return (status.st_size, time_meant(status.st_mtime_ns, node.mtime_ns)) == (node.size, node.mtime_ns)


def digest_of(ctimes: Iterable[int]) -> int:
    return hash(tuple(sorted(ctimes)))


def _digest(records: Mapping[bytes, Record]) -> int:
    return digest_of(stamp[-1] if stamp else 0 for _, stamp, node in records.values() if not stat.S_ISDIR(node.mode))


def clock_after(probe: Path, newest_ctime_ns: int) -> int:
    """The file system's time, once it has passed `newest_ctime_ns`, or after a short wait for that.

    File times advance in ticks. A file's stamp can be trusted only if its content was read in a later tick.
    """
    give_up = time.monotonic() + _LONGEST_CLOCK_WAIT
    while True:
        os.utime(probe)
        now = os.stat(probe).st_ctime_ns
        if now > newest_ctime_ns or time.monotonic() > give_up:
            return now
        time.sleep(0.0003)


class Index:
    """Records by directory and name. It is a cache: an old or missing one costs time, never correctness."""

    def __init__(self) -> None:
        self._folders: dict[bytes, dict[bytes, Record]] = {}
        self._unread: dict[bytes, Place] = {}  # the other folders, whose records are still in `_source`
        self._source: IndexFile | None = None
        self.revision: int | None = None  # the tree that the records describe, except at the paths in `behind`
        self.behind: set[bytes] = set()
        self.hidden: tuple[str, ...] = ()  # the patterns of what was left out
        self.step_id: str | None = None  # of the revision, whose number a database restored from backup might use again
        self._unsaved: set[bytes] = set()  # folders
        self._saved_state: object = None
        self._file: Stamp = ()  # of the saved index, if it is whole and these records follow on from it
        self._room_to_append = 0

    def __len__(self) -> int:
        return sum(map(len, self._folders.values())) + sum(count for *_, (count, _) in self._unread.values())

    @property
    def is_damaged(self) -> bool:
        """Whether records that were left to be read later have turned out to be lost."""
        return self._source is not None and self._source.is_damaged

    def folders(self) -> list[bytes]:
        """Every recorded directory, and the parents of the trees' tops."""
        return [*self._folders, *self._unread]

    def records_in(self, folder: bytes) -> Mapping[bytes, Record]:
        return self._folders.get(folder) or self._read(folder) or {}

    def ctimes_digest(self, folder: bytes) -> int:
        """`digest_of` the ctimes of a folder's files and links, for which its records need not be read."""
        place = self._unread.get(folder)
        return place[-1][1] if place else _digest(self.records_in(folder))

    def get(self, path: bytes) -> Record | None:
        folder, _, name = path.rpartition(b"/")
        records = self._folders.get(folder) or self._read(folder)
        return records.get(name) if records else None

    def set(self, path: bytes, record: Record) -> None:
        folder, _, name = path.rpartition(b"/")
        (self._folders.get(folder) or self._read(folder) or self._folders.setdefault(folder, {}))[name] = record
        self._unsaved.add(folder)
        if stat.S_ISDIR(record.node.mode) and path not in self._folders and path not in self._unread:
            self._folders[path] = {}
            self._unsaved.add(path)

    def subtree(self, path: bytes) -> Iterator[tuple[bytes, Record]]:
        """The record at `path`, if any, and all beneath it."""
        record = self.get(path)
        waiting = [(path, record)] if record else []
        while waiting:
            path, record = waiting.pop()
            yield path, record
            waiting += [(path + b"/" + name, inner) for name, inner in self.records_in(path).items()]

    def forget(self, path: bytes) -> list[bytes]:
        """Drop a subtree's records, and return their paths."""
        paths = [inner for inner, _ in self.subtree(path)]
        for inner in paths:
            if self._folders.pop(inner, None) is not None:
                self._unsaved.add(inner)
        folder, _, name = path.rpartition(b"/")
        self._folders.get(folder, {}).pop(name, None)
        self._unsaved.add(folder)
        return paths

    def items(self) -> Iterator[tuple[bytes, Record]]:
        for folder in self.folders():
            for name, record in self.records_in(folder).items():
                yield folder + b"/" + name, record

    def is_saved_at(self, path: Path) -> bool:
        """False once another process has saved its own there."""
        try:
            return stamp_of(path.stat()) == self._file
        except OSError:
            return False

    def save(self, path: Path) -> None:
        """Append the folders that have changed, until that has doubled the file. Then write it afresh."""
        appends = self._room_to_append > 0 and self.is_saved_at(path)
        state, self._file = (frozenset(self.behind), self.hidden), ()
        with suppress(OSError):
            # With the same records, the revision that was saved describes them as well as this one does.
            if not appends or self._unsaved or state != self._saved_state:
                folders = {folder: self._encoded(folder) for folder in (self._unsaved if appends else self.folders())}
                frame = pack((self.revision, self.step_id, self.behind, self.hidden), folders)
                if not appends:
                    path.unlink(missing_ok=True)  # this index, or another, may have more to read from the old one
                with path.open("ab") as file:
                    file.writelines(frame)
                written = sum(map(len, frame))
                self._room_to_append = self._room_to_append - written if appends else written
            os.utime(path)  # gc goes by it
            self._unsaved, self._saved_state, self._file = set(), state, stamp_of(path.stat())

    @classmethod
    def load(cls, path: Path, *, lazily: bool = False) -> "Index":
        """As of the last save that is whole. With `lazily`, a folder's records are read when first asked for."""
        index, read = cls(), 0
        try:
            index._source = source = IndexFile(path)
            for state, places, size in source.frames():
                index.revision, index.step_id, index.behind, index.hidden = state
                for folder, place in places.items():
                    if place:
                        index._unread[folder] = place
                    else:
                        index._unread.pop(folder, None)
                index._room_to_append += -size if read else size
                read += size
            for folder in () if lazily else list(index._unread):
                index._read(folder)
        except (OSError, ValueError, EOFError):
            return cls()
        if read == source.status.st_size:
            index._saved_state, index._file = (frozenset(index.behind), index.hidden), stamp_of(source.status)
        return index

    def _read(self, folder: bytes) -> dict[bytes, Record] | None:
        if self._source is None or (place := self._unread.get(folder)) is None:
            return None
        new = tuple.__new__  # several times quicker than a named tuple's own constructor
        rows = marshal.loads(self._source.read(place))
        records = {name: new(Record, (ino, stamp, new(Node, node))) for name, ino, stamp, node in rows}
        self._folders[folder] = records
        del self._unread[folder]
        if not self._unread:
            self._source = None
        return records

    def _encoded(self, folder: bytes) -> tuple[bytes, Summary] | None:
        if self._source is not None and (place := self._unread.get(folder)):
            return self._source.read(place), place[-1]
        if (records := self._folders.get(folder)) is None:
            return None
        rows = [(name, ino, stamp, (*node,)) for name, (ino, stamp, node) in records.items()]
        return marshal.dumps(rows), (len(rows), _digest(records))
