"""What each file in the directory looked like when it last agreed with the database."""

import marshal
import os
import stat
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from workstead._store import Node

_VERSION = 2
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

    def get(self, path: bytes) -> Record | None:
        folder, _, name = path.rpartition(b"/")
        records = self.directories.get(folder)
        return records.get(name) if records else None

    def set(self, path: bytes, record: Record) -> None:
        folder, _, name = path.rpartition(b"/")
        self.directories.setdefault(folder, {})[name] = record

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
            self.directories.pop(inner, None)
        folder, _, name = path.rpartition(b"/")
        self.directories.get(folder, {}).pop(name, None)
        return paths

    def items(self) -> Iterator[tuple[bytes, Record]]:
        for folder, records in self.directories.items():
            for name, record in records.items():
                yield folder + b"/" + name, record

    def save(self, path: Path, step_id: str | None) -> None:
        """`step_id` is that of the revision, whose number a database restored from backup might use again."""
        rows = [(inner, host_ino, stamp, *node) for inner, (host_ino, stamp, node) in self.items()]
        data = marshal.dumps((_VERSION, _boot_id(), self.revision, step_id, self.behind, self.hidden, rows))
        with suppress(OSError):
            path.write_bytes(zlib.crc32(data).to_bytes(4) + data)

    @classmethod
    def load(cls, path: Path) -> tuple["Index", str | None]:
        index = cls()
        with suppress(OSError, ValueError, EOFError):
            saved = path.read_bytes()
            if zlib.crc32(saved[4:]).to_bytes(4) == saved[:4]:
                version, boot_id, revision, step_id, behind, hidden, rows = marshal.loads(saved[4:])
                # The directory is never synced, so after a power cut a file may have its stamp but not its content.
                if (version, boot_id) == (_VERSION, _boot_id()):
                    index.revision, index.behind, index.hidden = revision, behind, hidden
                    for row in rows:
                        index.set(row[0], Record(row[1], row[2], Node._make(row[3:])))
                    return index, step_id
        return index, None


def _boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text()
