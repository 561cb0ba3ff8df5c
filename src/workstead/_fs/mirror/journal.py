"""Where in the directory something may have changed, so that the rest need not be walked.

It only says where to look: what is found there decides what has changed. Everything is watched before it is looked
at, so a later change leaves an event. Files are watched as well as directories, because a directory hears nothing of a
write through a name that the file has, or once had, elsewhere.
"""

import errno
import os
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress

from workstead._fs.mirror.read_ahead import OF_FILES, Findings, ReadAhead, still_true
from workstead._host import inotify
from workstead._host.directory import MOVED_AWAY
from workstead._host.inotify import Inotify
from workstead._host.timers import Timer

FEWEST_ENTRIES = 200  # walking fewer costs less than an instance does
MOST_ASLEEP = 8
_LONGEST_SLEEP_SECONDS = 900.0

OF_FOLDERS = inotify.OF_NAMES | inotify.MODIFY | inotify.ATTRIB


class Journal:
    """Use it between `wake` and `sleep`, from one thread at a time. Asleep, it may be closed at any moment."""

    def __init__(self) -> None:
        self._inotify: Inotify | None = None
        self.watches_any_size = False
        self._most_watches = 0
        self._refused = False  # by the kernel, since it last woke
        self._expiry: Timer | None = None
        self._on_close: Callable[[], None] = lambda: None
        self.held_open: set[int] = set()  # as `suspect_inodes` has been told since the last `take`
        self.read_ahead = ReadAhead(lambda number: self._folder_paths.get(number))
        self.lose_track()

    def lose_track(self) -> None:
        """Have everything looked at next time."""
        self._suspects: set[bytes] = set()
        self._folders: dict[bytes, int] = {}  # watched ever since they were listed at that path
        self._folder_paths: dict[int, bytes] = {}
        self._files: dict[int, tuple[int, tuple[bytes] | set[bytes]]] = {}  # a watch's inode, and its names
        self._inodes: dict[int, int] = {}  # an inode's watch
        self._tops: dict[bytes, tuple[int, int]] = {}

    @property
    def is_watching(self) -> bool:
        return self._inotify is not None

    def start(self, entries: int) -> None:
        """Begin to watch a tree of this size, if that is worth it and the user's limits leave room."""
        if (entries < FEWEST_ENTRIES and not self.watches_any_size) or self._refused:
            return
        # A dev server in the container, or the user's editor, draws on the same limits.
        watches, instances = inotify.limit("max_user_watches") // 2, inotify.limit("max_user_instances") // 4
        with _lock, suppress(OSError):
            while entries <= watches:
                if entries <= watches - _watches_in_use() and len(_watching) < instances:
                    self._inotify, self._most_watches = Inotify(self.read_ahead.advance), watches
                    self._inotify.start_draining()
                    _watching.add(self)
                    return
                if not _asleep:
                    return
                _asleep[0].close()

    def suspect(self, paths: Iterable[bytes]) -> None:
        """Have these looked at next time, with or without an event."""
        if self._inotify is not None:
            self._suspects.update(paths)

    def suspect_inodes(self, inodes: Iterable[int]) -> None:
        for ino in inodes:
            self.held_open.add(ino)
            if watched := self._files.get(self._inodes.get(ino, -1)):
                self._suspects.update(watched[1])

    def take(self) -> tuple[set[bytes], set[int], Findings]:
        """The paths to look at, besides all beneath a directory that it does not know, and the inodes heard from.

        With them, what was read ahead and is still true.
        """
        held_open, self.held_open = self.held_open, set()
        with _lock:
            room = max(0, self._most_watches - _watches_in_use()) // max(1, len(_watching))
        with self.read_ahead.handing_over(room) as findings:
            events = self._events()
        if events is None:
            self.lose_track()
        findings = still_true(findings, events, held_open)
        suspects, self._suspects, inodes, ended = self._suspects, set(), set(), []
        for number, mask, name in events or ():
            if watched := self._files.pop(number, None):
                suspects.update(watched[1])
                inodes.add(watched[0])
                if self._inodes.get(watched[0]) == number:
                    del self._inodes[watched[0]]
            if (folder := self._folder_paths.get(number)) is not None:
                suspects.add(folder)
                if mask & inotify.IGNORED:
                    ended.append(number)
                elif name:
                    suspects.add(path := folder + b"/" + name)
                    if mask & inotify.OF_NAMES and mask & inotify.IS_DIRECTORY:
                        self._folders.pop(path, None)
        for number in ended:
            self._forget_folder(number)
        return suspects, inodes, findings

    def knows(self, folder: bytes) -> bool:
        """Whether events have told of every change to this directory's entries, provided that its parent is known."""
        return folder in self._folders

    def hears(self, ino: int) -> bool:
        """Whether this file has been watched, without an event, since it was last looked at."""
        return ino in self._inodes

    def check_top(self, top: bytes, status: os.stat_result) -> None:
        """No watched parent would say that a tree's top had been replaced."""
        if self._tops.get(top) != (identity := (status.st_dev, status.st_ino)):
            self._tops[top] = identity
            self._folders.pop(top, None)

    def watch_folder(self, fd: int, path: bytes) -> None:
        self._folders.pop(path, None)
        if (number := self._watch(b"/proc/self/fd/%d" % fd, OF_FOLDERS, path)) is not None:
            self._forget_folder(number)
            self._folders[path], self._folder_paths[number] = number, path

    def watch_file(self, directory: int, name: bytes, path: bytes) -> os.stat_result:
        """Returns its status from after the watch began."""
        number = self._watch(b"/proc/self/fd/%d/%b" % (directory, name), OF_FILES, path)
        status = os.lstat(name, dir_fd=directory)
        if number is not None:
            watched = self._files.get(number)
            if watched is None or (watched[0] == status.st_ino and status.st_nlink == 1):
                self._files[number] = (status.st_ino, (path,))
            elif isinstance(watched[1], set):
                watched[1].add(path)
            else:
                self._files[number] = (watched[0], {*watched[1], path})
            self._inodes[status.st_ino] = number
        return status

    def adopt(self, number: int, ino: int, path: bytes) -> None:
        """Take over the watch of a file with one name, which was read ahead."""
        if self._inotify is not None:
            self._files[number], self._inodes[ino] = (ino, (path,)), number

    def keep_within_limit(self) -> None:
        with _lock:
            while self._inotify and _watches_in_use() > self._most_watches:
                (_asleep[0] if _asleep else self).close()

    def wake(self) -> None:
        with _lock:
            self._leave_sleepers()
            self._refused, self._on_close = False, lambda: None
            if self._inotify:
                self._inotify.start_draining()

    def sleep(self, on_close: Callable[[], None]) -> None:
        """Go on watching for a while, with no thread. `on_close` is called when that ends, which may be at once."""
        with _lock:
            self._on_close = on_close
            if self._inotify is None:
                return self.close()
            self._inotify.stop_draining()
            self.read_ahead.forget(room=0)
            self._leave_sleepers()
            _asleep.append(self)
            self._expiry = Timer(_LONGEST_SLEEP_SECONDS, self.close_if_asleep)
            while len(_asleep) > MOST_ASLEEP:
                _asleep[0].close()
        return None

    def close_if_asleep(self) -> None:
        with _lock:
            if self in _asleep:
                self.close()

    def close(self) -> None:
        with _lock:
            self._leave_sleepers()
            _watching.discard(self)
            instance, self._inotify = self._inotify, None
            if instance is not None:
                instance.close()
            self.read_ahead.forget(room=0)
            self.lose_track()
            on_close, self._on_close = self._on_close, lambda: None
            on_close()

    def _events(self) -> set[inotify.Event] | None:
        return self._inotify.take() if self._inotify else None

    def _watch(self, target: bytes, mask: int, path: bytes) -> int | None:
        if self._inotify is None:
            return None
        try:
            return self._inotify.watch(target, mask)
        except OSError as error:
            if error.errno == errno.EACCES or error.errno in MOVED_AWAY:
                self._suspects.add(path)
            else:  # the user has run out of watches, and others need them more
                self._refused = True
                self.close()
        return None

    def _forget_folder(self, number: int) -> None:
        if (path := self._folder_paths.pop(number, None)) is not None and self._folders.get(path) == number:
            del self._folders[path]

    def _leave_sleepers(self) -> None:
        if self._expiry is not None:
            self._expiry.cancel()
            self._expiry = None
            _asleep.remove(self)


_lock = threading.RLock()
_watching: set[Journal] = set()
_asleep: list[Journal] = []  # longest first


def _watches_in_use() -> int:
    return sum(len(journal._files) + len(journal._folder_paths) for journal in _watching)


def _drop_inherited() -> None:
    global _lock
    _lock = threading.RLock()
    for journal in list(_watching):
        if journal._inotify is not None:
            journal._inotify.close_inherited()
        journal.close()


os.register_at_fork(after_in_child=_drop_inherited)
