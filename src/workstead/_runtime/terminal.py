"""The size of a run's terminal, on its way from the caller to the backend."""

import struct
import threading
from collections.abc import Callable

from workstead._errors import InvalidArgumentError

Pty = bool | tuple[int, int]

_USUAL_SIZE = (24, 80)
_LARGEST = 0xFFFF  # what the kernel's `winsize` holds


class Terminal:
    def __init__(self, rows: int, columns: int) -> None:
        self.winsize = _packed(rows, columns)
        self._lock = threading.Lock()
        self._handler: Callable[[bytes], object] | None = None

    @classmethod
    def asked_for(cls, pty: Pty) -> "Terminal | None":
        if isinstance(pty, bool):
            return cls(*_USUAL_SIZE) if pty else None
        if not isinstance(pty, tuple | list) or len(pty) != 2:
            raise InvalidArgumentError(f"pty is True, False or (rows, columns), not {pty!r:.100}.")
        return cls(*pty)

    def resize(self, rows: int, columns: int) -> None:
        with self._lock:
            self.winsize = _packed(rows, columns)
            if self._handler is not None:
                self._handler(self.winsize)

    def handle_with(self, handler: Callable[[bytes], object] | None) -> None:
        """It gets the size at once, and each new one. Once this returns, the handler before it is not running."""
        with self._lock:
            self._handler = handler
            if handler is not None:
                handler(self.winsize)


def _packed(rows: int, columns: int) -> bytes:
    if not all(type(count) is int and 1 <= count <= _LARGEST for count in (rows, columns)):
        raise InvalidArgumentError(f"A terminal has 1 to {_LARGEST:,} rows and columns, not {rows!r} by {columns!r}.")
    return struct.pack("4H", rows, columns, 0, 0)
