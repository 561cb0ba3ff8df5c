"""The calls of `node:fs` that read and write, whole files or through a descriptor.

Nothing is buffered: each write is in the view when its call returns, so a file that is never closed loses nothing.
"""

import errno
import itertools
import os
import stat
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from workstead._errors import file_error
from workstead._fs.operations import locate_for_writing
from workstead._fs.policed import PolicedView
from workstead._fs.volume import Spot
from workstead.backends._javascript.calls.budget import Budget, require_fits
from workstead.backends._javascript.calls.failures import Path, as_syscall
from workstead.backends._javascript.calls.names import UMASK, metadata

MOST_OPEN = 1024

# Linux's values, whatever the host is.
_ACCESS, _READ_ONLY, _WRITE_ONLY = 0o3, 0o0, 0o1
_CREATE, _EXCLUSIVE, _TRUNCATE, _APPEND = 0o100, 0o200, 0o1000, 0o2000
_DIRECTORY, _NO_FOLLOW = 0o200000, 0o400000
_FIRST_DESCRIPTOR = 17
_REWRITTEN = 256 * 1024  # however little of a chunk changes, all of it is stored again
_LONGEST_AS_TEXT = 1 << 20  # text travels as JSON, which can be six times its size


@dataclass
class _Open:
    spot: Spot
    flags: int
    position: int = 0

    @property
    def reads(self) -> bool:
        return self.flags & _ACCESS != _WRITE_ONLY

    @property
    def writes(self) -> bool:
        return self.flags & _ACCESS != _READ_ONLY


class Contents:
    def __init__(self) -> None:
        self._budget = Budget()
        self._open: dict[int, _Open] = {}
        self._numbers = itertools.count(_FIRST_DESCRIPTOR)

    def calls(self) -> dict[str, Callable[..., Any]]:
        return {
            "close": self._close,
            "copyFile": self._copy_file,
            "fchmod": self._set_mode,
            "fstat": self._stat,
            "ftruncate": self._truncate,
            "futimes": self._set_time,
            "open": self._open_descriptor,
            "read": self._read,
            "readFile": self._read_file,
            "write": self._write,
            "writeFile": self._write_file,
        }

    def _read_file(self, view: PolicedView, file: Path | int, flags: int, as_text: bool) -> bytes | str:
        if isinstance(file, int):
            data = self._read(view, file, None, None)
        else:
            opened = _open(view, file, flags, 0o666)
            with as_syscall("read"):
                if not opened.reads:
                    raise file_error(errno.EBADF)
                self._budget.reading(opened.spot.node.size)
                data = b"".join(view.read(opened.spot))
        return data.decode(errors="replace") if as_text and len(data) <= _LONGEST_AS_TEXT else data

    def _write_file(self, view: PolicedView, file: Path | int, data: bytes | str, flags: int, mode: int) -> None:
        data = data.encode() if isinstance(data, str) else data
        if isinstance(file, int):
            self._write(view, file, data, None)
            return
        with as_syscall("write", file):  # before the file is touched
            require_fits(len(data))
            self._budget.writing(len(data))
        if flags & _ACCESS != _READ_ONLY and flags & (_TRUNCATE | _APPEND):
            _open(view, file, flags, mode, data)
        else:
            opened = _open(view, file, flags, mode)
            with as_syscall("write"):
                self._put(view, opened, data, None)

    def _copy_file(self, view: PolicedView, old: Path, new: Path, exclusive: bool) -> None:
        with as_syscall("copyfile", old, new):
            source = view.locate(old)
            node = source.node
            target = locate_for_writing(view, new, follow=not exclusive)
            if exclusive and target.found is not None:
                raise file_error(errno.EEXIST)
            pieces = view.read(source)
            if target.found is not None and (target.volume, target.found.ino) == (source.volume, node.ino):
                return
            if source.volume is target.volume is view.stage:  # the two share their chunks
                view.allowance.require(target, node.size, 0)
                target = target if target.found else view.create(target, stat.S_IFREG | 0o600)
                view.set_content(target, node.size, node.content)
            else:
                self._budget.writing(node.size)
                view.write(target, pieces)
            view.set_mode(view.locate(target.path), node.mode)

    def _open_descriptor(self, view: PolicedView, path: Path, flags: int, mode: int) -> int:
        with as_syscall("open", path):
            if len(self._open) >= MOST_OPEN:
                raise file_error(errno.EMFILE, None, f"one run keeps up to {MOST_OPEN:,} open; close some")
        opened = _open(view, path, flags, mode)
        self._open[number := next(self._numbers)] = opened
        return number

    def _close(self, view: PolicedView, number: int) -> None:
        with as_syscall("close"):
            if self._open.pop(number, None) is None:
                raise file_error(errno.EBADF)

    def _current(self, view: PolicedView, number: int) -> _Open:
        """Policy goes by path, so a descriptor is good only while its path leads to the same file."""
        if (opened := self._open.get(number)) is None:
            raise file_error(errno.EBADF)
        try:
            spot = view.locate(opened.spot.path, follow=False)
        except (FileNotFoundError, NotADirectoryError):
            spot = opened.spot._replace(found=None)
        if spot.found is None or spot.found.ino != opened.spot.node.ino:
            raise file_error(errno.ESTALE, None, "it was renamed or removed while open; use the container for that")
        opened.spot = spot
        return opened

    def _stat(self, view: PolicedView, number: int) -> list[int | str]:
        with as_syscall("fstat"):
            return metadata(view, self._current(view, number).spot)

    def _set_mode(self, view: PolicedView, number: int, mode: int) -> None:
        with as_syscall("fchmod"):
            view.set_mode(self._current(view, number).spot, mode & 0o7777)

    def _set_time(self, view: PolicedView, number: int, microseconds: float) -> None:
        with as_syscall("futime"):
            view.set_time(self._current(view, number).spot, int(microseconds) * 1000)

    def _read(self, view: PolicedView, number: int, size: int | None, position: int | None) -> bytes:
        with as_syscall("read"):
            opened = self._current(view, number)
            if not opened.reads:
                raise file_error(errno.EBADF)
            start = opened.position if position is None else position
            rest = max(0, opened.spot.node.size - start)
            left = rest if size is None else min(size, rest)
            self._budget.reading(left)
            pieces = []
            with view.open(opened.spot) as file:
                file.seek(start if left else 0)
                while left and (piece := file.read(left)):
                    pieces.append(piece)
                    left -= len(piece)
            data = b"".join(pieces)
            if position is None:
                opened.position += len(data)
            return data

    def _write(self, view: PolicedView, number: int, data: bytes, position: int | None) -> None:
        with as_syscall("write"):
            require_fits(len(data))
            self._budget.writing(len(data))
            self._put(view, self._current(view, number), data, position)

    def _put(self, view: PolicedView, opened: _Open, data: bytes, position: int | None) -> None:
        if not opened.writes:
            raise file_error(errno.EBADF)
        size = opened.spot.node.size
        start = size if opened.flags & _APPEND else opened.position if position is None else position
        if data:
            self._edit(view, opened.spot, max(size, start + len(data)), start, data)
        if position is None:
            opened.position = start + len(data)

    def _truncate(self, view: PolicedView, number: int, size: int) -> None:
        with as_syscall("ftruncate"):
            opened = self._current(view, number)
            if not opened.writes:
                raise file_error(errno.EINVAL)
            self._edit(view, opened.spot, size, 0, b"")

    def _edit(self, view: PolicedView, spot: Spot, size: int, start: int, data: bytes) -> None:
        """Give a file a size, and `data` at `start`."""
        node = spot.node
        self._budget.writing(max(0, size - node.size - len(data)))
        # Permission bits are checked on opening, so a file that was made read-only can still be filled.
        if is_locked := not node.mode & 0o200:
            view.set_mode(spot, node.mode | 0o200)
            spot = view.locate(spot.path)
        try:
            view.require_writable_file(spot)
            view.allowance.require(spot, size, node.size)
            if spot.volume is view.scratch:
                with view.scratch.open(spot.node, os.O_RDWR) as file:
                    file.truncate(size)
                    rest = memoryview(data)
                    while rest:
                        rest = rest[os.pwrite(file.fileno(), rest, start + len(data) - len(rest)) :]
            elif data and start == node.size:  # only this way are a loop's earlier stages dropped, and not stored
                view.write(spot, [data], append=True)
            else:
                self._budget.writing(min(size, _REWRITTEN))
                with view.stage.open(node) as draft:
                    draft.seek(start)
                    draft.write(data)
                    draft.truncate(size)
                    view.set_content(spot, *draft.seal())
        finally:
            if is_locked:
                view.set_mode(spot, node.mode)


def _open(view: PolicedView, path: Path, flags: int, mode: int, data: bytes = b"") -> _Open:
    """Do what `open(2)` does. `data` is written in the same move, so that a refusal leaves the file as it was."""
    with as_syscall("open", path):
        is_exclusive = flags & (_CREATE | _EXCLUSIVE) == _CREATE | _EXCLUSIVE
        follow = not (is_exclusive or flags & _NO_FOLLOW)
        spot = locate_for_writing(view, path, follow=follow) if flags & _CREATE else view.locate(path, follow=follow)
        if flags & _CREATE and (spot.found is None or is_exclusive):
            return _Open(view.create(spot, stat.S_IFREG | mode & 0o7777 & ~UMASK, [data]), flags)
        opened, node = _Open(spot, flags), spot.node
        if flags & _DIRECTORY and not node.is_dir:
            raise file_error(errno.ENOTDIR)
        if node.is_link:
            raise file_error(errno.ELOOP)
        if opened.writes or flags & (_TRUNCATE | _CREATE):
            view.require_writable_file(spot)
        if opened.reads and not node.is_dir:
            view.read(spot)  # for the permission bits, the gate and the audit
        if flags & _TRUNCATE or data:
            view.write(spot, [data], append=not flags & _TRUNCATE)
            opened.spot = view.locate(spot.path)
        return opened
