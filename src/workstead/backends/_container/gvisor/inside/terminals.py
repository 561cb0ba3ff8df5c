"""A terminal of gVisor's own, whose keys and output travel over the run's pipes."""

from __future__ import annotations

import _socket
import fcntl
import os
import select
import termios
from contextlib import suppress
from functools import lru_cache

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    from workstead.backends._container.gvisor.inside.flows import Flow, Waiters
    from workstead.backends._container.handover import Terminal
else:
    from flows import Flow
    from handover import Terminal

_MOST_BUFFERED = 1 << 18  # more than gVisor holds for one terminal


@lru_cache(maxsize=1)
def _has_control_keys() -> bool:
    """An old gVisor acts on neither Ctrl-C nor Ctrl-D. The second is the one that can be tried on nobody."""
    master, slave = os.openpty()
    try:
        os.set_blocking(slave, False)
        os.write(master, b"\x04")
        return not os.read(slave, 1)
    except BlockingIOError:
        return False
    finally:
        os.close(master)
        os.close(slave)


class RelayedTerminal(Terminal):
    def __init__(self, winsize: bytes, link: _socket.socket, waiters: Waiters, stdin: int, stdout: int) -> None:
        super().__init__(winsize, link, [])
        self._winsize = winsize
        self._typed_raw = self._typed_line = False
        os.set_blocking(self._slave, False)  # the command opens it anew
        self._output = Flow(waiters, self._master, stdout, lambda _: None)
        self._input = Flow(waiters, stdin, self._master, lambda _: None)

    def __exit__(self, *error: object) -> None:
        with suppress(OSError):  # the host has gone, and its closed link is about to end the run
            self._link.send(b"terminal" if _has_control_keys() else b"keyless", _socket.MSG_DONTWAIT)

    def resize(self, winsize: bytes) -> bool:
        """Whether that is a new size."""
        earlier, self._winsize = self._winsize, winsize
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, bytes.fromhex(winsize.decode()))
        return winsize != earlier

    def repeat_end_of_input(self) -> None:
        """Ctrl-D ends one read only, so it is typed whenever all input has been read. In raw mode it is typed once."""
        if not self._input.ended:
            return
        modes, unread = termios.tcgetattr(self._slave), select.poll()
        unread.register(self._slave, select.POLLIN)
        is_raw = not modes[3] & termios.ICANON
        self._typed_raw &= is_raw
        if not self._typed_raw and not unread.poll(0):
            if self._typed_line:  # gVisor does not show that the last is unread, and two in a row block the reader
                with suppress(OSError):
                    os.read(self._slave, 1)
            self._typed_raw, self._typed_line = is_raw, not is_raw
            with suppress(OSError):
                os.write(self._master, modes[6][termios.VEOF])

    def finish(self) -> int:
        """The host reads the output to its end. Returns the master, for whatever is written after that."""
        self._input.end()
        self._output.finish(_MOST_BUFFERED)
        os.close(self._slave)
        return self._master
