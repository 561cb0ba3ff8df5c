"""libfuse's callbacks: turn C's arguments into calls on names and handles, and errors into numbers."""

import ctypes
import errno
import os
import stat
import time
from collections.abc import Callable
from typing import Any

from workstead._errors import Error, file_error
from workstead._fs.fuse.handles import Handles
from workstead._fs.fuse.library import binding
from workstead._fs.fuse.live_step import LiveStep
from workstead._fs.fuse.names import Names
from workstead._fs.fuse.open_file import OpenFile
from workstead._fs.fuse.server import MOST_WRITTEN, Server
from workstead._fs.volume import Spot
from workstead._policy.refusals import RefusedError
from workstead._store import CHUNK_SIZE, Node

# Rather than remove a file that is open, libfuse renames it to this and a number, and goes on asking for it there.
_GHOST = b".fuse_hidden"
_UTIME_NOW, _UTIME_OMIT = (1 << 30) - 1, (1 << 30) - 2
_SAVE_POINTS = ("mknod", "mkdir", "unlink", "rmdir", "symlink", "rename", "link", "chmod", "truncate", "utimens")


class Operations:
    """Each method that has the name of a member of `fuse_operations` is that callback.

    Locks are left to the kernel, which keeps them itself when there is no callback.
    """

    def __init__(self, step: LiveStep, server: Server, top: bytes) -> None:
        self.names = Names(step, top)
        self.handles = Handles(step, self.names, server.step_aside)
        self.before_call: Callable[[], None] = lambda: None
        self.at_save_point: Callable[[], None] = lambda: None  # a name has changed, or a written file was closed
        self.on_refusal: Callable[[], None] = lambda: None
        self.flusher: int | None = None  # a process of our own, which opens files only for the effect on the cache
        self._step = step
        self._server = server
        self._request = server.request
        self._ghosts: dict[bytes, OpenFile] = {}
        self._owner = os.getuid(), os.getgid()

    def table(self) -> Any:
        table = binding().fuse_operations()
        for name, prototype, *_ in table._fields_:
            if method := getattr(self, name, None):
                setattr(table, name, prototype(method if name == "init" else self._guarded(method, name)))
        return table

    def init(self, connection: Any, configuration: Any) -> None:
        connection.contents.max_write = min(connection.contents.max_write, MOST_WRITTEN)
        settings = configuration.contents
        # libfuse has no way to take back a name, so the kernel may remember none: other steps must show at once.
        settings.entry_timeout = settings.negative_timeout = settings.attr_timeout = 0
        settings.use_ino = settings.nullpath_ok = 1

    def getattr(self, path: bytes | None, status: Any, info: Any) -> None:
        if path is None:
            node = self.handles.status(info.contents.fh)
        elif ghost := self._ghost(path):
            node = self.handles.status_of(ghost)
        else:
            node = self._status(path)
        self._fill(status.contents, node)

    def access(self, path: bytes, wanted: int) -> None:
        if not self._ghost(path):
            self.names.access(path, wanted)

    def readlink(self, path: bytes, buffer: Any, size: int) -> None:
        if self._request.pid == self.flusher:  # it runs on the host, where no link of the agent's may lead it
            raise file_error(errno.ELOOP)
        target = self.names.readlink(path)[: size - 1] + b"\0"
        ctypes.memmove(buffer, target, len(target))

    def mknod(self, path: bytes, mode: int, device: int) -> None:
        if not stat.S_ISREG(mode):
            warden = self._step.view().warden
            if (notice := "A workspace holds no FIFO or socket, so none was made; /tmp does.") not in warden.notices:
                warden.notices.append(notice)
            raise file_error(errno.EPERM)
        self.names.create(path, mode)

    def mkdir(self, path: bytes, mode: int) -> None:
        self.names.create(path, stat.S_IFDIR | stat.S_IMODE(mode))

    def symlink(self, target: bytes, path: bytes) -> None:
        self.names.symlink(target, path)

    def link(self, existing: bytes, path: bytes) -> None:
        self.handles.ask_before_renaming(existing)
        self.names.link(existing, path)

    def unlink(self, path: bytes) -> None:
        if self._ghosts.pop(path.rpartition(b"/")[2], None) is None and not self._request.is_ours:
            self.names.remove(path, is_directory=False)

    def rmdir(self, path: bytes) -> None:
        self.names.remove(path, is_directory=True)

    def rename(self, old: bytes, new: bytes, flags: int) -> None:
        name = new.rpartition(b"/")[2]
        if not name.startswith(_GHOST) or self._request.names(name):
            self.handles.ask_before_renaming(old)
            return self.names.rename(old, new, flags)
        if self._request.is_ours:
            if displaced := self._displaced(old):
                self._ghosts[name] = displaced
            return None
        view, spot = self.names.locate(old)
        view.require_removable(spot)
        file = self._step.files.get(spot.node.ino)
        if self._request.is_unlink:  # otherwise a rename onto it comes next, which policy may yet refuse
            self.names.remove(old, is_directory=False)
        if file is not None:
            self._ghosts[name] = file
        return None

    def chmod(self, path: bytes | None, mode: int, info: Any) -> None:
        if isinstance(found := self._target(path, info), Spot):
            self.names.set_mode(found, mode)
        elif found:
            found.mode = stat.S_IFREG | stat.S_IMODE(mode)

    def chown(self, path: bytes | None, user: int, group: int, info: Any) -> None:
        if any(wanted not in (ours, 2**32 - 1) for wanted, ours in zip((user, group), self._owner, strict=True)):
            raise file_error(errno.EPERM)

    def utimens(self, path: bytes | None, times: Any, info: Any) -> None:
        given = times.contents.modtime
        if given.tv_nsec != _UTIME_OMIT:
            mtime_ns = time.time_ns() if given.tv_nsec == _UTIME_NOW else given.tv_sec * 10**9 + given.tv_nsec
            if isinstance(found := self._target(path, info), Spot):
                self.names.set_time(found, mtime_ns)
            elif found:
                found.mtime_ns = mtime_ns

    def truncate(self, path: bytes | None, size: int, info: Any) -> None:
        if path is None:
            return self.handles.truncate(info.contents.fh, size)
        number = self._open(path, os.O_WRONLY)
        try:
            return self.handles.truncate(number, size)
        finally:
            self.handles.release(number)

    def fallocate(self, path: None, mode: int, offset: int, length: int, info: Any) -> None:
        if mode:
            raise file_error(errno.EOPNOTSUPP)
        if offset + length > self.handles.status(info.contents.fh).size:
            self.handles.truncate(info.contents.fh, offset + length)

    def create(self, path: bytes, mode: int, info: Any) -> None:
        try:
            info.contents.fh = self.handles.create(path, mode)
        except FileExistsError:  # another step has made it since the kernel looked
            if info.contents.flags & os.O_EXCL:
                raise
            self.open(path, info)

    def open(self, path: bytes, info: Any) -> None:
        info.contents.fh = self._open(path, info.contents.flags)

    def read(self, path: None, buffer: Any, count: int, offset: int, info: Any) -> int:
        data = self.handles.read(info.contents.fh, offset, count)
        ctypes.memmove(buffer, data, len(data))
        return len(data)

    def write(self, path: None, buffer: Any, count: int, offset: int, info: Any) -> int:
        appends = info.contents.flags & os.O_APPEND
        self.handles.write(info.contents.fh, None if appends else offset, ctypes.string_at(buffer, count))
        return count

    def flush(self, path: None, info: Any) -> None:
        _, file, writes = self.handles[info.contents.fh]
        if file and writes:
            file.require_sound()
            self.at_save_point()

    def fsync(self, path: None, only_data: int, info: Any) -> None:
        self.flush(path, info)
        self.at_save_point()

    def release(self, path: None, info: Any) -> None:
        _, file, writes = self.handles[info.contents.fh]
        self.handles.release(info.contents.fh)
        if file and not file.handles and self._ghosts:
            self._ghosts = {name: ghost for name, ghost in self._ghosts.items() if ghost is not file}
        if writes:  # through a mapping, which outlasts `close`
            self.at_save_point()

    def opendir(self, path: bytes, info: Any) -> None:
        info.contents.fh = self.handles.open_directory(path)

    def readdir(self, path: None, buffer: Any, add: Any, offset: int, info: Any, flags: int) -> None:
        status = binding().c_stat()
        if spot := self.handles.spot_of(info.contents.fh):
            for name, node in self.names.listing(spot):
                status.st_ino, status.st_mode = node.ino, node.mode
                add(buffer, name, status, 0, 0)

    def releasedir(self, path: None, info: Any) -> None:
        self.handles.release(info.contents.fh)

    def statfs(self, path: bytes, usage: Any) -> None:
        disk = os.statvfs(self._step.ledger.folder)
        for name in ("f_bsize", "f_frsize", "f_blocks", "f_bfree", "f_bavail", "f_files", "f_ffree", "f_namemax"):
            setattr(usage.contents, name, getattr(disk, name))

    def _open(self, path: bytes, flags: int) -> int:
        if self._request.pid == self.flusher:
            return self.handles.open_unread(path)
        ghost = self._ghost(path)
        return self.handles.open_again(ghost, flags) if ghost else self.handles.open(path, flags)

    def _status(self, path: bytes) -> Node:
        if file := self._displaced(path):
            if self._request.is_about_inode:  # `fstat` and `fchmod` come with no handle
                return self.handles.status_of(file)
            if self._request.is_lookup:
                self._step.lock.release()  # libfuse may wait for another thread's call on that path
                try:
                    self._server.forget_name()
                finally:
                    self._step.lock.acquire()
                self._step.displaced.pop(self.names.top + path, None)
        return self.names.status(self.names.locate(path)[1])

    def _displaced(self, path: bytes) -> OpenFile | None:
        return self._step.displaced.get(self.names.top + path)

    def _ghost(self, path: bytes) -> OpenFile | None:
        return self._ghosts.get(path.rpartition(b"/")[2]) if self._ghosts else None

    def _target(self, path: bytes | None, info: Any) -> Spot | OpenFile | None:
        if path is None:
            return self.handles.spot_of(info.contents.fh) or self.handles[info.contents.fh].file
        if file := self._ghost(path) or self._displaced(path):
            return self.handles.spot_of_file(file) or file
        return self.names.locate(path)[1]

    def _fill(self, status: Any, node: Node) -> None:
        status.st_ino, status.st_mode, status.st_nlink, status.st_size = node.ino, node.mode, node.links, node.size
        status.st_uid, status.st_gid = self._owner
        status.st_blksize, status.st_blocks = CHUNK_SIZE, -(-node.size // 512)
        moment = status.st_mtimespec
        moment.tv_sec, moment.tv_nsec = divmod(node.mtime_ns, 10**9)
        status.st_atimespec = status.st_ctimespec = moment

    def _guarded(self, method: Callable[..., int | None], name: str) -> Callable[..., int]:
        lock, is_save_point, lets_go = self._step.lock, name in _SAVE_POINTS, name.startswith("release")

        def call(*arguments: Any) -> int:
            try:
                with lock:
                    if not lets_go:
                        self.before_call()
                    count = method(*arguments)
                    if is_save_point and not self._request.is_ours:
                        self.at_save_point()
                return count or 0
            except OSError as error:
                if isinstance(error, RefusedError):
                    with lock:
                        self.on_refusal()
                return -(error.errno or errno.EIO)
            except Exception as error:  # ctypes would print it, and report success
                import logging

                log = logging.getLogger("workstead")
                log.error("The mount could not %s: %s", name, error, exc_info=not isinstance(error, Error))
                return -errno.EIO

        return call
