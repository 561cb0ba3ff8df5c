"""What each file in the directory looked like when it last agreed with the database."""

import marshal
import os
import stat
import struct
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from workstead._store import Node

_VERSION = 3
_FRAME = struct.Struct("<QI")  # the length and checksum of what follows
_LONGEST_CLOCK_WAIT = 0.025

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
        self.directories: dict[bytes, dict[bytes, Record]] = {}
        self.revision: int | None = None  # the tree that the records describe, except at the paths in `behind`
        self.behind: set[bytes] = set()
        self.hidden: tuple[str, ...] = ()  # the patterns of what was left out
        self.step_id: str | None = None  # of the revision, whose number a database restored from backup might use again
        self._unsaved: set[bytes] = set()  # folders
        self._saved_state: object = None
        self._file: Stamp = ()  # of the saved index, if it is whole and these records follow on from it
        self._room_to_append = 0

    def __len__(self) -> int:
        return sum(map(len, self.directories.values()))

    def get(self, path: bytes) -> Record | None:
        folder, _, name = path.rpartition(b"/")
        records = self.directories.get(folder)
        return records.get(name) if records else None

    def set(self, path: bytes, record: Record) -> None:
        folder, _, name = path.rpartition(b"/")
        self.directories.setdefault(folder, {})[name] = record
        self._unsaved.add(folder)

    def subtree(self, path: bytes) -> Iterator[tuple[bytes, Record]]:
        """The record at `path`, if any, and all beneath it."""
        record = self.get(path)
        waiting = [(path, record)] if record else []
        while waiting:
            path, record = waiting.pop()
            yield path, record
            waiting += [(path + b"/" + name, inner) for name, inner in self.directories.get(path, {}).items()]

    def forget(self, path: bytes) -> list[bytes]:
        """Drop a subtree's records, and return their paths."""
        paths = [inner for inner, _ in self.subtree(path)]
        for inner in paths:
            if self.directories.pop(inner, None) is not None:
                self._unsaved.add(inner)
        folder, _, name = path.rpartition(b"/")
        self.directories.get(folder, {}).pop(name, None)
        self._unsaved.add(folder)
        return paths

    def items(self) -> Iterator[tuple[bytes, Record]]:
        for folder, records in self.directories.items():
            for name, record in records.items():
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
            with path.open("ab" if appends else "wb") as file:
                # With the same records, the revision that was saved describes them as well as this one does.
                if not appends or self._unsaved or state != self._saved_state:
                    written = file.write(self._frame(self._unsaved if appends else self.directories))
                    self._room_to_append = self._room_to_append - written if appends else written
            os.utime(path)  # gc goes by it
            self._unsaved, self._saved_state, self._file = set(), state, stamp_of(path.stat())

    @classmethod
    def load(cls, path: Path) -> "Index":
        """As of the last save that is whole."""
        index = cls()
        with suppress(OSError, ValueError, EOFError, struct.error):
            stamp, saved, at = stamp_of(path.stat()), memoryview(path.read_bytes()), 0
            while at < len(saved):
                length, checksum = _FRAME.unpack_from(saved, at)
                data = saved[at + _FRAME.size : at + _FRAME.size + length]
                if zlib.crc32(data) != checksum or not index._apply(data):
                    return index
                index._room_to_append += -length if at else length
                at += _FRAME.size + length
            index._saved_state, index._file = (frozenset(index.behind), index.hidden), stamp
        return index

    def _frame(self, folders: Iterable[bytes]) -> bytes:
        rows = {
            folder: [
                (name, ino, stamp, (*node,)) for name, (ino, stamp, node) in self.directories.get(folder, {}).items()
            ]
            for folder in folders
        }
        data = marshal.dumps((_VERSION, _boot_id(), self.revision, self.step_id, self.behind, self.hidden, rows))
        return _FRAME.pack(len(data), zlib.crc32(data)) + data

    def _apply(self, frame: memoryview) -> bool:
        version, boot_id, *rest = marshal.loads(frame)
        # The directory is never synced, so after a power cut a file may have its stamp but not its content.
        if (version, boot_id) != (_VERSION, _boot_id()):
            return False
        self.revision, self.step_id, self.behind, self.hidden, folders = rest
        new = tuple.__new__  # several times quicker than a named tuple's own constructor
        for folder, rows in folders.items():
            self.directories[folder] = {
                name: new(Record, (ino, stamp, new(Node, node))) for name, ino, stamp, node in rows
            }
            if not rows:
                del self.directories[folder]
        return True


@cache
def _boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text()
