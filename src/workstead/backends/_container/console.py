"""The host's end of a terminal that the supervisor has made for a run."""

import fcntl
import os
import select
import socket
import termios
import threading
from contextlib import suppress

from workstead._runtime.job import Job
from workstead._runtime.terminal import Terminal

_PIECE = 1 << 16
_MOST_BUFFERED = 1 << 18  # more than the kernel holds for one terminal
_MOST_RELAYED = 1 << 20  # more than that, the pipe and the supervisor hold between them
_RELAY_MILLISECONDS = 5000
_FIRST_PAUSE, _LONGEST_PAUSE = 0.01, 0.25  # between looks at whether a program wants more input


class RelayedConsole:
    """For a container that no descriptor can leave. Its supervisor copies between the terminal and the run's pipes."""

    def __init__(self, job: Job, terminal: Terminal, link: socket.socket, output: int) -> None:
        self._job = job
        self._terminal = terminal
        self._link = link
        self._output = output

    def start(self) -> None:
        self._terminal.handle_with(self._resize)

    def drain(self) -> None:
        """The supervisor closes the pipe after what the command wrote before it ended."""
        poller = select.poll()
        poller.register(self._output, select.POLLIN)
        left = _MOST_RELAYED
        while left > 0 and poller.poll(_RELAY_MILLISECONDS):
            with suppress(BlockingIOError):
                if not (data := os.read(self._output, _PIECE)):
                    return
                self._job.write("stdout", data)
                left -= len(data)

    def close(self) -> None:
        self._terminal.handle_with(None)

    def _resize(self, winsize: bytes) -> None:
        with suppress(OSError):
            self._link.send(b"size " + winsize.hex().encode(), socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL)


class Console:
    """It keeps the command's end open too. Or a command that closed it, to open it again later, would hang up."""

    def __init__(self, job: Job, terminal: Terminal, master: int, slave: int) -> None:
        self.master = master
        self._slave = slave
        self._job = job
        self._terminal = terminal
        self._closed = threading.Event()
        self._closing = threading.Lock()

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
        with self._closing:
            self._closed.set()
        self._terminal.handle_with(None)
        os.close(self.master)
        os.close(self._slave)

    def _type_all(self, fd: int) -> None:
        try:
            with suppress(OSError, termios.error):
                while piece := self._job.read():
                    self._type(fd, piece)
                self._end_input(fd)
        finally:
            os.close(fd)

    def _end_input(self, fd: int) -> None:
        """Ctrl-D ends one read only, and Linux turns it into NUL if the program sets raw mode before reading it.

        So it is typed whenever all input has been read. In raw mode it is an ordinary key, and is not repeated.
        """
        pause, typed_raw = _FIRST_PAUSE, False
        while not self._closed.wait(pause):
            pause = min(2 * pause, _LONGEST_PAUSE)
            modes = termios.tcgetattr(fd)
            is_raw = not modes[3] & termios.ICANON
            typed_raw &= is_raw
            if not typed_raw and not self._has_unread_input():
                self._type(fd, modes[6][termios.VEOF])
                typed_raw = is_raw

    def _has_unread_input(self) -> bool:
        poller = select.poll()
        poller.register(self._slave, select.POLLIN)
        with self._closing:
            return self._closed.is_set() or bool(poller.poll(0))

    def _type(self, fd: int, keys: bytes) -> None:
        poller, left = select.poll(), memoryview(keys)
        poller.register(fd, select.POLLOUT)
        while left and not self._closed.is_set():
            try:
                left = left[os.write(fd, left) :]
            except BlockingIOError:
                poller.poll(100)
