"""A journal that begins on a sealed directory by watching its folders alone.

A folder hears of every write through one of its names. That is the whole story until a file may have been reached by
a name that is not on record. Then every file's ctime is checked, which is all that a process that runs one command
needs. If more is heard after that, the journal loses track, and the walk that follows watches each file.
"""

import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from workstead._fs.mirror.index import Index, digest_of
from workstead._fs.mirror.journal import OF_FOLDERS, Journal
from workstead._fs.mirror.seal import folders_of
from workstead._fs.paths import DURABLE_TREES
from workstead._host import inotify
from workstead._host.directory import MOVED_AWAY, entered

_REMOVALS = inotify.OF_NAMES & ~inotify.CREATE  # a name that is moved in may replace another
# A write through memory shows only as the close that follows it.
_OF_FOLDERS_ALONE = OF_FOLDERS | inotify.CLOSE_WRITE | inotify.DONT_FOLLOW

_HEAD_START_SECONDS = 0.005  # for the caller to launch its container, which sharing the interpreter would delay


class SkimmingJournal(Journal):
    _skimming: threading.Thread | None = None

    def lose_track(self) -> None:
        super().lose_track()
        self._skimmed: tuple[Path, Index] | None = None
        self._has_swept = False
        self._made: set[bytes] = set()  # as of the last events, and so perhaps replaced before they were looked at

    def skim(self, root: Path, index: Index) -> None:
        """Take the directory to agree with `index` now. Until `finish_skimming`, neither may change.

        The watches are added on a thread, while the caller waits for its container to start.
        """
        watch = partial(self._watch_folders, root, index, folders_of(index), len(index))
        self._skimming = threading.Thread(target=watch, name="workstead-skim")
        with suppress(RuntimeError):  # no thread to be had, so the directory will be walked
            self._skimming.start()

    def finish_skimming(self) -> bool:
        """Whether that was still to be done."""
        thread, self._skimming = self._skimming, None
        if thread is not None and thread.is_alive():
            thread.join()
        return thread is not None

    def suspect_inodes(self, inodes: Iterable[int]) -> None:
        inodes = list(inodes)
        if self._skimmed and inodes:  # only a file's own watch leads from its inode to its names
            self.lose_track()
        super().suspect_inodes(inodes)

    def _watch_folders(self, root: Path, index: Index, folders: list[bytes], entries: int) -> None:
        time.sleep(_HEAD_START_SECONDS)
        if not self.is_watching:
            self.start(entries)
        if self._inotify is None:
            return
        self._inotify.take()
        prefix = os.fsencode(root)
        try:
            for top in DURABLE_TREES:
                self.check_top(top, os.lstat(prefix + top))
            watched = {self._inotify.watch(prefix + folder, _OF_FOLDERS_ALONE): folder for folder in folders}
        except OSError:  # the walk copes with a folder that is locked or deep, and with a lack of watches
            return
        self._folder_paths, self._folders = watched, {folder: number for number, folder in watched.items()}
        self._skimmed = root, index

    def _events(self) -> set[inotify.Event] | None:
        events = super()._events()
        if not events or self._skimmed is None:
            return events
        if self._has_swept:
            return None
        with suppress(OSError):
            if self._name_every_change(events, *self._skimmed):
                return events
        try:
            self.suspect(_touched_files(*self._skimmed))
        except OSError:
            return None
        self._has_swept = True
        return events

    def _name_every_change(self, events: set[inotify.Event], root: Path, index: Index) -> bool:
        heard: dict[bytes, dict[bytes, int]] = {}
        for number, mask, name in events:
            if name and (folder := self._folder_paths.get(number)) is not None:
                masks = heard.setdefault(folder, {})
                masks[name] = masks.get(name, 0) | mask
        made_before, self._made = self._made, set()
        for folder, masks in heard.items():
            with entered(root, folder) as fd:
                for name, mask in masks.items():
                    path = folder + b"/" + name
                    if mask & inotify.IS_DIRECTORY and mask & inotify.OF_NAMES:
                        return False  # nothing was watching inside a new folder
                    if (record := index.get(path)) and record.node.links > 1:
                        return False
                    if mask & _REMOVALS and (mask & inotify.CREATE or path in made_before):
                        return False  # it may have been a link to another file
                    if mask & inotify.CREATE:
                        self._made.add(path)
                        if os.lstat(name, dir_fd=fd).st_nlink > 1:
                            return False
        return True


def _touched_files(root: Path, index: Index) -> Iterator[bytes]:
    """The files of each folder in which some ctime is not the one on record."""
    for folder in folders_of(index):
        try:
            with entered(root, folder) as fd, os.scandir(fd) as listing:
                files = [entry for entry in listing if not entry.is_dir(follow_symlinks=False)]
                ctimes = [entry.stat(follow_symlinks=False).st_ctime_ns for entry in files]
        except OSError as error:
            if error.errno not in MOVED_AWAY:
                raise
            continue  # an event tells of that
        if digest_of(ctimes) != index.ctimes_digest(folder):
            yield from (folder + b"/" + os.fsencode(entry.name) for entry in files)
