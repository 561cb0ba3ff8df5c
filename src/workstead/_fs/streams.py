"""`fs.open`: files of any size as ordinary Python file objects."""

import errno
import hashlib
import io
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import TracebackType
from typing import IO, TYPE_CHECKING, Any, cast

from workstead._errors import InvalidArgumentError, file_error
from workstead._fs.ledger import Door
from workstead._fs.operations import locate_for_writing
from workstead._fs.paths import AnyPath, to_bytes, to_text
from workstead._fs.view import FILE_MODE, View
from workstead._fs.volume import Spot
from workstead._store import CHUNK_SIZE, Chunks, Content, Node

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


def open_stream(
    door: Door, path: AnyPath, mode: str, encoding: str | None, errors: str | None, newline: str | None
) -> IO[Any]:
    if (action := action_of(mode)) == "r":
        view = door.reading()
        raw: Any = view.open(spot := view.locate(path))
        raw._node = spot.node  # the version that it reads
    else:
        raw = _open_for_writing(door, to_bytes(path), action)
    return stream_over(raw, to_bytes(path), mode, encoding, errors, newline)


def action_of(mode: str) -> str:
    """The mode, without whether it is text."""
    action = mode.replace("b", "", 1) if "b" in mode else mode.replace("t", "", 1)
    if action.removesuffix("+") not in ("r", "w", "a", "x"):
        raise InvalidArgumentError(f"{mode!r} is not a file mode. Use r, w, a or x, with b for bytes and + for both.")
    return action


def stream_over(
    raw: io.RawIOBase, path: bytes, mode: str, encoding: str | None, errors: str | None, newline: str | None
) -> IO[Any]:
    """If `raw` is a draft, its `discarded` is set when a `with` block raises."""
    action = action_of(mode)
    buffered = io.BufferedReader(raw, CHUNK_SIZE) if action == "r" else _Buffered(raw, CHUNK_SIZE)
    if action[0] == "a":
        buffered.seek(0, os.SEEK_END)
    cast(Any, raw).name = to_text(path)
    if "b" in mode:
        return cast(IO[bytes], buffered)
    try:
        return _Text(buffered, encoding or "utf-8", errors, newline)
    except BaseException:
        _discard(buffered.raw)
        raise


class _InScratch(Exception):
    pass


def version_to_write(door: Door, path: bytes, action: str) -> str | None:
    """Raises what opening it would, and changes nothing. So it is None in `/tmp`, where nothing is staged."""

    def keep_out() -> None:
        raise _InScratch

    (view := door.reading()).before_scratch = keep_out
    with suppress(_InScratch):
        return _version_of(_prepared(view, path, action)[1])
    return None


def _version_of(node: Node) -> str:
    return hashlib.sha256(node.content).hexdigest()[:32]


def _prepared(view: View, path: bytes, kind: str) -> tuple[Spot, Node, bool]:
    """With whether opening it is already a change."""
    # What this makes in the durable trees is only staged, to find errors early. The draft makes it for good.
    spot = view.locate(path) if kind == "r" else locate_for_writing(view, path, follow=kind != "x", make_parents=True)
    changed = kind == "w" or spot.found is None
    if kind == "x" or (spot.found is None and kind != "r"):
        spot = view.create(spot, FILE_MODE)
    return spot, view.require_writable_file(spot), changed


def _open_for_writing(door: Door, path: bytes, action: str) -> io.RawIOBase:
    view, kind = door.reading(), action[0]
    spot, node, changed = _prepared(view, path, kind)
    if action in ("r+", "a+"):
        view.read(spot)  # for the gate and the audit
    if spot.volume is view.scratch:
        with view.scratch.open(node, os.O_RDWR | {"w": os.O_TRUNC, "a": os.O_APPEND}.get(kind, 0)) as file:
            return _ScratchFile(os.dup(file.fileno()), kind, partial(view.allowance.require, spot))
    return _Draft(door, path, kind, view.stage.chunks, node, changed, partial(view.allowance.require, spot))


class _ScratchFile(io.FileIO):
    def __init__(self, fd: int, action: str, require_room: Callable[[int, int], None]) -> None:
        super().__init__(fd, "r+")
        self._appends = action == "a"
        self._require_room = require_room

    def write(self, data: "ReadableBuffer") -> int:
        size = os.fstat(self.fileno()).st_size
        self._require_room((size if self._appends else self.tell()) + memoryview(data).nbytes, size)
        return super().write(data)

    def truncate(self, size: int | None = None) -> int:
        self._require_room(self.tell() if size is None else size, os.fstat(self.fileno()).st_size)
        return super().truncate(size)


class _Draft(Content):
    """Becomes the file's content, as one step, when it is closed."""

    def __init__(
        self,
        door: Door,
        path: bytes,
        action: str,
        chunks: Chunks,
        node: Node,
        changed: bool,
        require_room: Callable[[int, int], None],
    ) -> None:
        super().__init__(chunks, None if action == "w" else node)
        self._door = door
        self._require_room = require_room
        self._path = path
        self._action = action
        self._original = node
        self._changed = changed
        self.discarded = False
        self.version = _version_of(node)  # that its writer began with, which for a server's client is an earlier one

    def write(self, data: "ReadableBuffer") -> int:
        if self._action == "a":
            self.seek(0, os.SEEK_END)
        self._changed = True
        try:
            self._require_room(self._position + memoryview(data).nbytes, self._size)
            return super().write(data)
        except BaseException:
            self.discarded = True  # it now has a gap, and must never be taken for the whole file
            raise

    def truncate(self, size: int | None = None) -> int:
        self._require_room(self._position if size is None else size, self._size)
        size = super().truncate(size)
        self._changed = True
        return size

    def close(self) -> None:
        if self.closed:
            return
        try:
            if self._changed and not self.discarded:
                self._commit()
        finally:
            super().close()
            self._door.abandon(self._chunks)  # nothing, once they are part of a step

    def _commit(self) -> None:
        size, content = self.seal()
        with self._door.writing("write", self._path, self._chunks) as view:
            spot = locate_for_writing(view, self._path, make_parents=True)
            if spot.found is None:
                spot = view.create(spot, FILE_MODE)
            elif self._action == "x" and spot.found.ino != self._original.ino:
                raise file_error(errno.EEXIST, self._path)
            if spot.volume is not view.stage:
                view.write(spot, self._chunks.read(self._original._replace(content=content)))
            elif self._action == "a" and spot.node.content != self._original.content:
                self.seek(self._original.size)  # someone else has written meanwhile: add only what is new
                view.write(spot, iter(lambda: self.read(CHUNK_SIZE), b""), append=True)
            else:
                if spot.node.content not in (content, b"") and _version_of(spot.node) != self.version:
                    view.overridden.append(spot.path)
                view.set_content(spot, size, content)


def _discard(raw: object) -> None:
    if hasattr(raw, "discarded"):
        raw.discarded = True


class _Buffered(io.BufferedRandom):
    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is not None:
            _discard(self.raw)
        self.close()


class _Text(io.TextIOWrapper):
    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is not None:
            with suppress(ValueError):  # the buffer was detached
                _discard(cast(_Buffered, self.buffer).raw)
        self.close()
