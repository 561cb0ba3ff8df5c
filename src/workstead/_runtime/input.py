"""A run's standard input."""

import select
import threading
from collections import deque
from collections.abc import Callable
from functools import cached_property
from typing import IO, Final

from workstead._errors import ClosedError, InvalidArgumentError

PIPE: Final = -1  # the value of `subprocess.PIPE`, so that either works

Stdin = bytes | str | IO[bytes] | int | None

_PIECE = 1 << 16
_BUFFER_BYTES = 16 << 20


class Input:
    def __init__(self, given: Stdin) -> None:
        self.given = not (given is None or given in (b"", ""))
        self.consumed = False
        self.on_error: Callable[[Exception], None] = lambda error: None
        self._file: IO[bytes] | None = None
        self._pieces: deque[bytes] = deque()
        self._buffered = 0
        self._open = given == PIPE
        self._why_closed = "To write to a run, start it with stdin=workstead.PIPE."
        self._lock = threading.Lock()
        if given is None:
            return
        if isinstance(given, str | bytes | bytearray | memoryview):
            self._pieces.extend(filter(None, [_as_bytes(given)]))
        elif not isinstance(given, int) and hasattr(given, "read"):
            self._file = given
        elif not self._open:
            raise InvalidArgumentError("stdin takes bytes, text, a binary file, or workstead.PIPE.")

    @cached_property
    def _changed(self) -> threading.Condition:
        """Most runs have no input. Ask for it only with the lock held."""
        return threading.Condition(self._lock)

    def write(self, data: bytes | str) -> None:
        try:
            piece = _as_bytes(data)
        except TypeError:
            raise InvalidArgumentError(f"A run's input is bytes or text, not {type(data).__name__}.") from None
        with self._lock:
            self._changed.wait_for(lambda: self._buffered < _BUFFER_BYTES or not self._open)
            if not self._open:
                raise ClosedError(f"This run's input is closed. {self._why_closed}")
            if piece:
                self._pieces.append(piece)
                self._buffered += len(piece)
                self._changed.notify_all()

    def close(self, why: str = "close_stdin() ended it, so call that after the last write.") -> None:
        with self._lock:
            if self._open:
                self._why_closed = why
            self._open = False
            self._changed.notify_all()

    def abandon(self) -> None:
        """The run has ended: let go of whatever it did not read."""
        self._file = None
        if not self._open and not self._pieces:
            return
        self.close("The run has ended or been killed: see its result().")
        with self._lock:
            self._pieces.clear()

    def read(self) -> bytes:
        """The next piece, once there is one. Empty at the end."""
        self.consumed = self.given
        if (file := self._file) is not None:
            try:
                while (read := getattr(file, "read1", file.read)(_PIECE)) is None:  # it is not blocking
                    select.select([file], [], [], 1)
                return _as_bytes(read)
            except Exception as error:
                self.on_error(error)
                return b""
        with self._lock:
            self._changed.wait_for(lambda: self._pieces or not self._open)
            piece = self._pieces.popleft() if self._pieces else b""
            self._buffered -= len(piece)
            self._changed.notify_all()
            return piece


def _as_bytes(data: str | bytes | bytearray | memoryview) -> bytes:
    return data.encode("utf-8", "surrogateescape") if isinstance(data, str) else bytes(memoryview(data))
