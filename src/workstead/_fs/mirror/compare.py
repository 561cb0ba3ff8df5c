"""Find what differs from the index, looking only where the journal points. No file is opened."""

import os
import stat
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from workstead._fs.mirror.index import Index, stamp_of
from workstead._fs.mirror.journal import Journal
from workstead._fs.mirror.read_ahead import Findings, Hashed
from workstead._fs.paths import DURABLE_TREES, PATH_MAX
from workstead._host.directory import MOVED_AWAY, entered

STORABLE = (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)


class Differences(NamedTuple):
    changed: list[tuple[bytes, os.stat_result]]  # parents before their children
    gone: list[bytes]  # the tops of recorded subtrees that are no longer there as they were
    unstorable: list[bytes]  # FIFOs, sockets, and paths that are too long
    doubted: set[int]  # inodes whose stamp proves nothing, since a write through memory need not move it
    contents: dict[bytes, Hashed]  # of the files that were read ahead


def compare(
    root: Path, index: Index, journal: Journal, mapped: Iterable[int] = (), *, trust_stamps: bool = True
) -> Differences:
    """With a journal that knows nothing, this is a walk of the whole directory.

    The journal forgets what it has pointed to. A caller that does not then settle the differences must tell it so.
    Without `trust_stamps`, a file that the journal was not watching is doubted, and so is one that a process has open.
    """
    if not journal.is_watching:
        journal.start(len(index))
    journal.suspect(index.behind)
    if not trust_stamps:
        mapped = journal.held_open.union(mapped)  # it may have been mapped for a moment, and has yet to be closed
    suspects, heard_from, ahead = journal.take()
    found = _Comparison(root, index, journal, suspects, heard_from.union(mapped), trust_stamps, ahead).run()
    journal.suspect(found.unstorable)
    journal.keep_within_limit()
    return found


class _Comparison:
    def __init__(
        self,
        root: Path,
        index: Index,
        journal: Journal,
        suspects: set[bytes],
        doubted: set[int],
        trust_stamps: bool,
        ahead: Findings,
    ) -> None:
        self._ahead = ahead
        self._trust_stamps = trust_stamps
        self._root = root
        self._index = index
        self._journal = journal
        self._found = Differences([], [], [], doubted, {})
        # Ancestors too, so that a directory is reached only through parents that are still what they were.
        self._suspects: dict[bytes, set[bytes]] = {}
        for path in suspects:
            while path:
                path, _, name = path.rpartition(b"/")
                if (names := self._suspects.get(path)) is not None:
                    names.add(name)
                    break
                self._suspects[path] = {name}

    def run(self) -> Differences:
        journal, waiting = self._journal, []
        for top in DURABLE_TREES:
            status, record = os.lstat(os.fsencode(self._root) + top), self._index.get(top)
            if record is None or record.stamp != stamp_of(status):
                self._found.changed.append((top, status))
            journal.check_top(top, status)
            waiting.append((top, status, record is not None))
        while waiting:
            folder, status, was_there = waiting.pop()
            is_known = was_there and journal.knows(folder)
            if is_known and folder not in self._suspects:
                continue
            names = self._suspects[folder] if is_known else None
            inner = self._hold_to_records(folder, self._look(folder, status, names), names)
            waiting += [(path, its_status, is_known and is_recorded) for path, its_status, is_recorded in inner]
        return self._found

    def _look(
        self, folder: bytes, status: os.stat_result, names: Iterable[bytes] | None
    ) -> dict[bytes, os.stat_result]:
        """The status of each of `names` that is there, or of every entry."""
        journal, prefix, seen = self._journal, folder + b"/", {}
        try:
            with entered(self._root, folder) as fd:
                ahead = self._ahead.pop(os.fstat(fd).st_ino, {}) if self._ahead else {}
                if names is None:
                    journal.watch_folder(fd, folder)
                    if os.fstat(fd).st_mtime_ns != status.st_mtime_ns:  # which was taken before the watch began
                        journal.suspect([folder])
                    with os.scandir(b"/proc/self/fd/%d" % fd) as listing:
                        kinds = [(entry.name, entry.is_dir(follow_symlinks=False)) for entry in listing]
                else:
                    kinds = [(name, name not in ahead and _is_directory(fd, name)) for name in names]
                for name, is_directory in kinds:
                    if known := ahead.get(name):
                        number, seen[name], content = known
                        journal.adopt(number, ino := seen[name].st_ino, path := prefix + name)
                        self._found.doubted.add(ino)  # a file that had this number before may have had this stamp too
                        if content:
                            self._found.contents[path] = content
                        continue
                    try:
                        if not (self._trust_stamps or is_directory):
                            self._doubt_if_unwatched(os.lstat(name, dir_fd=fd))
                        if is_directory or not journal.is_watching:
                            seen[name] = os.lstat(name, dir_fd=fd)
                        else:
                            seen[name] = journal.watch_file(fd, name, prefix + name)
                    except FileNotFoundError:
                        continue
        except OSError as error:
            if error.errno not in MOVED_AWAY or folder in DURABLE_TREES:
                raise
        return seen

    def _doubt_if_unwatched(self, status: os.stat_result) -> None:
        if stat.S_ISREG(status.st_mode) and not self._journal.hears(status.st_ino):
            self._found.doubted.add(status.st_ino)

    def _hold_to_records(
        self, folder: bytes, seen: dict[bytes, os.stat_result], sought: set[bytes] | None
    ) -> list[tuple[bytes, os.stat_result, bool]]:
        """Returns the directories among `seen`, and whether each is recorded as one."""
        found, records, inner = self._found, self._index.records_in(folder), []
        absent = set(records if sought is None else filter(records.__contains__, sought)).difference(seen)
        for name, status in seen.items():
            record, kind = records.get(name), stat.S_IFMT(status.st_mode)
            if record is None or record.stamp != stamp_of(status) or status.st_ino in found.doubted:
                path = folder + b"/" + name
                is_storable = kind in STORABLE and len(path) <= PATH_MAX
                if record is not None and (stat.S_IFMT(record.node.mode) != kind or not is_storable):
                    found.gone.append(path)
                if not is_storable:
                    found.unstorable.append(path)
                    continue
                found.changed.append((path, status))
            if kind == stat.S_IFDIR:
                inner.append((folder + b"/" + name, status, record is not None and record.node.is_dir))
        found.gone.extend(folder + b"/" + name for name in absent)
        return inner


def _is_directory(directory: int, name: bytes) -> bool:
    try:
        return stat.S_ISDIR(os.lstat(name, dir_fd=directory).st_mode)
    except FileNotFoundError:
        return False
