"""Watch, stat, read and hash new files while the command that makes them is still running.

Nothing here decides what has changed. A file is watched before it is looked at, so what was found is still true if
the watch has had no event and no process holds the file. Whatever fails or does not fit is left to the collection.
"""

import hashlib
import itertools
import os
import stat
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from workstead._fs.mirror.index import clock_after
from workstead._host import inotify
from workstead._host.directory import entered
from workstead._host.inotify import Inotify
from workstead._store import CHUNK_SIZE

# A write through memory shows only as the close that follows it. One event is enough until the file is looked at.
OF_FILES = (
    inotify.MODIFY | inotify.ATTRIB | inotify.CLOSE_WRITE | inotify.MOVE_SELF | inotify.ONE_SHOT | inotify.DONT_FOLLOW
)
FEWEST_FILES = 32  # in one directory. Going there for fewer takes more from a busy machine than it saves
MOST_NAMES = 50_000
MOST_BYTES = 16 << 20

_AT_ONCE = 64  # a collection waits for this many
_LONGEST_DELAY_SECONDS = 1.0
_LULL_SECONDS = 0.02
# A new access time would be a write to the disk.
_READING = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | getattr(os, "O_NOATIME", 0)

_Name = tuple[bytes, bool]  # and whether it is a directory's
Hashed = tuple[bytes, bytes]  # a file of one chunk, and its digest
Seen = tuple[int, os.stat_result, Hashed | None]  # the watch first
Findings = dict[int, dict[bytes, Seen]]  # by the directory's inode, which a rename leaves alone, and by name


class ReadAhead:
    """`advance` runs on the thread that drains the journal."""

    def __init__(self, path_of: Callable[[int], bytes | None]) -> None:
        self.root: Path | None = None  # set while runs are in progress
        self._path_of = path_of  # the directories that the journal watches
        self._lock = threading.Lock()
        self.forget(room=0)

    def forget(self, room: int) -> None:
        """Begin again, with room for so many watches."""
        self._findings: Findings = {}
        self._folders: dict[int, bytes] = {}
        self._created: dict[int, list[_Name]] = {}  # by the directory's watch
        self._ripe: set[int] = set()  # those of them that are worth a look
        self._began = self._last_heard = self._due = 0.0
        self._waiting: deque[tuple[bytes, list[_Name]]] = deque()
        self._names_left, self._bytes_left = min(room, MOST_NAMES), MOST_BYTES

    @contextmanager
    def handing_over(self, room: int) -> Iterator[Findings]:
        """Take the events inside the block, so that none about a later finding is among them."""
        self.root = None
        with self._lock:
            findings = self._findings
            self.forget(room)
            yield findings

    def advance(self, instance: Inotify, events: bytes) -> int | None:
        """Returns the milliseconds until it has more to do, or None if that takes another event."""
        with self._lock:
            if (root := self.root) is None:
                return None
            now = time.monotonic()
            for number, mask, name in inotify.parsed(events) if self._names_left else ():
                if mask & inotify.CREATE and self._names_left:
                    self._note(number, name, bool(mask & inotify.IS_DIRECTORY))
                    self._began, self._last_heard = self._began or now, now
            if not self._waiting and now >= self._due:
                while self._ripe:
                    self._queue(self._ripe.pop())
            # Ever more seldom, since a file that is read before it is finished is read twice.
            delay = min((now - self._began) / 8, _LONGEST_DELAY_SECONDS)
            if self._waiting:
                with suppress(OSError):
                    self._look(instance, root, *self._waiting.popleft())
                self._due = now + delay
            if self._waiting:
                return 0
            is_lively = self._ripe or now - self._last_heard < _LULL_SECONDS
            return max(1, min(int(delay * 1000), inotify.PAUSE_MS)) if is_lively else None

    def _note(self, number: int, name: bytes, is_directory: bool) -> None:
        self._names_left -= 1
        (names := self._created.setdefault(number, [])).append((name, is_directory))
        if is_directory or len(names) >= FEWEST_FILES:
            self._ripe.add(number)

    def _queue(self, number: int) -> None:
        names = self._created.pop(number)
        if folder := self._folders.get(number) or self._path_of(number):
            self._waiting += [(folder, names[start : start + _AT_ONCE]) for start in range(0, len(names), _AT_ONCE)]

    def _look(self, instance: Inotify, root: Path, folder: bytes, names: list[_Name]) -> None:
        with entered(root, folder, lending=False) as fd:
            files, prefix = [], b"/proc/self/fd/%d/" % fd
            for name, is_directory in names:
                try:
                    if is_directory:
                        self._enter(instance, root, folder + b"/" + name)
                        continue
                    number = instance.watch(prefix + name, OF_FILES | inotify.ONLY_NEW)
                    status = os.lstat(name, dir_fd=fd)
                    if stat.S_ISREG(status.st_mode) and status.st_nlink == 1:
                        files.append((name, number, status))
                except OSError:
                    continue
            if not files:
                return
            now = clock_after(root, max(status.st_ctime_ns for _, _, status in files))
            found = self._findings.setdefault(os.fstat(fd).st_ino, {})
            for name, number, status in files:
                found[name] = (number, status, self._read(fd, name, status) if status.st_ctime_ns < now else None)

    def _enter(self, instance: Inotify, root: Path, folder: bytes) -> None:
        with entered(root, folder, lending=False) as fd:
            own = b"/proc/self/fd/%d" % fd
            number = instance.watch(own, inotify.CREATE | inotify.ONLY_NEW)
            self._folders[number] = folder
            with os.scandir(own) as listing:
                for entry in itertools.islice(listing, self._names_left):
                    self._note(number, entry.name, entry.is_dir(follow_symlinks=False))

    def _read(self, directory: int, name: bytes, status: os.stat_result) -> Hashed | None:
        size = status.st_size
        if not 0 < size <= min(CHUNK_SIZE, self._bytes_left):
            return None
        try:
            fd = os.open(name, _READING, dir_fd=directory)
            try:
                data = os.pread(fd, size, 0)
            finally:
                os.close(fd)
        except OSError:
            return None
        self._bytes_left -= size
        return (data, hashlib.sha256(data).digest()) if len(data) == size else None


def still_true(findings: Findings, events: set[inotify.Event] | None, held_open: set[int]) -> Findings:
    if not findings or events is None:
        return {}
    heard = {number for number, _, _ in events}
    return {
        folder: {name: seen for name, seen in files.items() if seen[0] not in heard and seen[1].st_ino not in held_open}
        for folder, files in findings.items()
    }
