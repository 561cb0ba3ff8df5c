"""The host's end of a terminal that the supervisor has made for a run."""

import fcntl
import os
import select
import termios
import threading
from contextlib import suppress

from workstead._runtime.job import Job
from workstead._runtime.terminal import Terminal

_PIECE = 1 << 16
_MOST_BUFFERED = 1 << 18  # more than the kernel holds for one terminal


class Console:
    """It keeps the command's end open too. Or a command that closed it, to open it again later, would hang up."""

    def __init__(self, job: Job, terminal: Terminal, master: int, slave: int) -> None:
        self.master = master
        self._slave = slave
        self._job = job
        self._terminal = terminal
        self._closed = False

    def start(self) -> None:
        self._terminal.handle_with(lambda winsize: fcntl.ioctl(self.master, termios.TIOCSWINSZ, winsize))
        # The thread has a descriptor of its own, since it may be waiting for input long after `close`.
        threading.Thread(
            target=self._type_all, args=(os.dup(self.master),), name="workstead-input", daemon=True
        ).start()

    def read(self) -> bytes | None:
        """None if there is nothing just now, and empty if the terminal has been hung up."""
        try:
            return os.read(self.master, _PIECE)
        except BlockingIOError:
            return None
        except OSError:
            return b""

    def drain(self) -> None:
        """What the command wrote before it ended, and no more than that could be: a background process may go on."""
        left = _MOST_BUFFERED
        while left > 0 and (data := self.read()):
            self._job.write("stdout", data)
            left -= len(data)

    def close(self) -> None:
        self._closed = True
        self._terminal.handle_with(None)
        os.close(self.master)
        os.close(self._slave)

    def _type_all(self, fd: int) -> None:
        try:
            with suppress(OSError, termios.error):
                last = b"\n"
                while piece := self._job.read():
                    self._type(fd, piece)
                    last = piece[-1:]
                # A terminal's input ends with Ctrl-D. After half a line, the first one only sends that half.
                modes = termios.tcgetattr(fd)
                is_in_line = last not in b"\r\n" and modes[3] & termios.ICANON
                self._type(fd, modes[6][termios.VEOF] * (2 if is_in_line else 1))
        finally:
            os.close(fd)

    def _type(self, fd: int, keys: bytes) -> None:
        poller, left = select.poll(), memoryview(keys)
        poller.register(fd, select.POLLOUT)
        while left and not self._closed:
            try:
                left = left[os.write(fd, left) :]
            except BlockingIOError:
                poller.poll(100)
