"""The calls on a mount that work with open files."""

import errno
import itertools
import os
import stat
from collections.abc import Callable
from typing import NamedTuple

from workstead._errors import file_error
from workstead._fs.fuse.live_step import LiveStep
from workstead._fs.fuse.names import Names
from workstead._fs.fuse.open_file import OpenFile
from workstead._fs.policed import PolicedView
from workstead._fs.volume import Spot
from workstead._policy.refusals import gate_absent
from workstead._store import Node, Stage, paths_of

_LARGEST = 1 << 40


class Handle(NamedTuple):
    spot: Spot  # as it was opened
    file: OpenFile | None  # None for a directory, and in a read-only mount
    writes: bool = False


class Handles:
    """Hold the step's lock, once, around every call. `step_aside` is called before any wait."""

    def __init__(self, step: LiveStep, names: Names, step_aside: Callable[[], None]) -> None:
        self.needs_gate = False  # nothing is opened if the workspace's gate is absent
        self._step = step
        self._names = names
        self._step_aside = step_aside
        self._open: dict[int, Handle] = {}
        self._numbers = itertools.count(1)

    def __getitem__(self, number: int) -> Handle:
        return self._open[number]

    def create(self, path: bytes, mode: int) -> int:
        spot = self._names.create(path, stat.S_IFREG | stat.S_IMODE(mode))
        return self._add(Handle(spot, self._step.open(spot), writes=True))

    def open(self, path: bytes, flags: int) -> int:
        reads, writes = flags & os.O_ACCMODE != os.O_WRONLY, bool(flags & (os.O_ACCMODE | os.O_TRUNC))
        view, spot = self._names.locate(path)
        authority = view.warden.authority
        if self.needs_gate and authority.lacks_gate:
            raise view.warden.deny("read", gate_absent(spot.path))
        if writes:
            view.require_writable_file(spot)
        if reads and (authority.gate.present or spot.volume is not view.stage):
            self._wait_for(view, spot)
            view, spot = self._names.locate(path)
        if reads:
            view.read(spot)  # for its checks and its record: nothing is read until it is iterated
        if spot.volume is not view.stage:
            return self._add(Handle(spot, None))
        number = self._add(Handle(spot, self._step.open(spot), writes))
        return self._truncated_for(flags, number)

    def open_again(self, file: OpenFile, flags: int) -> int:
        """A file that has lost its name, through /proc."""
        spot, _, writes = max((held for held in self._open.values() if held.file is file), key=lambda held: held.writes)
        if flags & (os.O_ACCMODE | os.O_TRUNC) and not (writes or file.is_nameless):
            raise file_error(errno.EACCES)
        if flags & os.O_ACCMODE != os.O_WRONLY:
            warden = self._step.view().warden
            warden.ask("read", spot.path, file.size)
            warden.note("read", spot.path)
        file.handles += 1
        return self._truncated_for(flags, self._add(Handle(spot, file, bool(flags & (os.O_ACCMODE | os.O_TRUNC)))))

    def open_unread(self, path: bytes) -> int:
        """A handle through which nothing will be read."""
        return self._add(Handle(self._names.locate(path)[1], None))

    def open_directory(self, path: bytes) -> int:
        spot = self._names.locate(path)[1]
        if not spot.node.mode & stat.S_IRUSR:
            raise file_error(errno.EACCES)
        return self._add(Handle(spot, None))

    def ask_before_renaming(self, path: bytes) -> None:
        """The view will ask about reading each file, under the lock. With the answers kept, it need not wait there."""
        view, spot = self._names.locate(path)
        if not view.warden.authority.gate.present or spot.volume is not view.stage:
            return
        inner = view.descendants(spot) if spot.node.is_dir else [spot]
        files = [(each.path, each.node.size) for each in inner if each.node.is_file]
        self._step.lock.release()
        try:
            for file, size in files:
                view.warden.ask("read", file, size)
        finally:
            self._step.lock.acquire()

    def spot_of(self, number: int) -> Spot | None:
        """Where it is now. None if it has lost its last name."""
        (spot, file, _), stage = self._open[number], self._step.stage
        if file is None and not isinstance(spot.volume, Stage):
            return spot
        node = None if file and file.is_nameless else stage.node(file.ino if file else spot.node.ino)
        if node is None:
            return None
        same = stage.find(spot.path)
        path = spot.path if same and same.ino == node.ino else paths_of(stage, node.ino)[0]
        return spot._replace(path=path, volume=stage, found=node)

    def spot_of_file(self, file: OpenFile) -> Spot | None:
        return next((self.spot_of(number) for number, held in self._open.items() if held.file is file), None)

    def status(self, number: int) -> Node:
        spot, file, _ = self._open[number]
        if file is not None:
            return self.status_of(file)
        return self._names.status(self.spot_of(number) or spot)

    def status_of(self, file: OpenFile) -> Node:
        node = None if file.is_nameless else self._step.stage.node(file.ino)
        return file.node(0) if node is None else node._replace(size=file.size, mtime_ns=file.mtime_ns)

    def read(self, number: int, offset: int, count: int) -> bytes:
        spot, file, _ = self._open[number]
        if file is None:
            # Opened for each read, or a program could use up this process's descriptors.
            with spot.volume.open(spot.node) as cached:
                return os.pread(cached.fileno(), count, offset)
        file.require_sound()
        return file.read(offset, count)

    def write(self, number: int, offset: int | None, data: bytes) -> None:
        """With no `offset`, append: the kernel's idea of the size may be older than another step."""
        file = self._writable(number)
        offset = file.size if offset is None else offset
        self._require_room(number, file, offset + len(data))
        file.write(offset, data)
        self._step.note_written(file)

    def truncate(self, number: int, size: int) -> None:
        file = self._writable(number)
        self._require_room(number, file, size)
        file.truncate(size)
        self._step.note_written(file)

    def release(self, number: int) -> None:
        if file := self._open.pop(number).file:
            self._step.release(file)

    def _truncated_for(self, flags: int, number: int) -> int:
        if flags & os.O_TRUNC:
            try:
                self.truncate(number, 0)
            except BaseException:
                self.release(number)
                raise
        return number

    def _writable(self, number: int) -> OpenFile:
        _, file, writes = self._open[number]
        if file is None or not writes:
            raise file_error(errno.EBADF)
        file.require_sound()
        return file

    def _require_room(self, number: int, file: OpenFile, size: int) -> None:
        self._step.require_room(file, self._open[number].spot, size)
        if size > _LARGEST:
            raise file_error(errno.EFBIG)

    def _wait_for(self, view: PolicedView, spot: Spot) -> None:
        """Ask the gate, whose answer the warden keeps, and fetch a mount's file. Other calls go on meanwhile."""
        if not spot.node.mode & stat.S_IRUSR:
            raise file_error(errno.EACCES)
        size = self._names.status(spot).size
        self._step_aside()
        self._step.lock.release()
        try:
            view.warden.ask("read", spot.path, size)
            if spot.volume is not view.stage:
                spot.volume.open(spot.node).close()
        except OSError as error:
            if error.errno == errno.EIO and (notice := str(error.strerror)) not in view.warden.notices[-10:]:
                view.warden.notices.append(notice)  # the program is told only the number
            raise
        finally:
            self._step.lock.acquire()

    def _add(self, handle: Handle) -> int:
        self._open[number := next(self._numbers)] = handle
        return number
