"""A socket that never blocks, with or without TLS."""

import fcntl
import os
import select
import socket
import ssl
import struct
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from workstead._egress import limits

_PIECE = 256 << 10
_PIPE_SIZE = 1 << 20
_HUNG_UP = select.POLLHUP | getattr(select, "POLLRDHUP", 0)


class Wire:
    def __init__(
        self, connection: socket.socket, check: Callable[[], None], count: Callable[[int], None] = lambda _: None
    ) -> None:
        """`check` is called now and then during any wait, and raises to end it."""
        connection.setblocking(False)
        if connection.family != socket.AF_UNIX:
            with suppress(OSError):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = connection
        self.check = check
        self._count = count
        self._unread = b""
        self._unsent: deque[memoryview] = deque()
        self._copied = 0
        self._pipe: tuple[int, int] | None = None
        self._in_pipe = 0  # bytes, which come before `_unsent`
        self._tls: ssl.SSLObject | None = None
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()

    def read(self) -> bytes | None:
        """None if there is nothing yet, and empty at the end."""
        if self._unread:
            data, self._unread = self._unread, b""
            return data
        return self._receive() if self._tls is None else self._decrypt(self._tls)

    def unread(self, data: bytes) -> None:
        self._unread = data + self._unread

    def write(self, data: bytes) -> None:
        """Queue it for `flush`."""
        if self._tls is not None:
            if data:
                self._tls.write(data)
            data = self._outgoing.read()
        if data:
            self._unsent.append(memoryview(data))

    def take_from(self, source: "Wire", most: int) -> int | None:
        """Queue what `source` has, after a whole `flush`. Returns how much: None for nothing yet, 0 at its end.

        On Linux, a long transfer goes through a pipe, and its bytes are never copied here.
        """
        if sys.platform == "linux" and self._pipe and not (source._unread or source._tls or self._tls):
            try:
                moved = os.splice(
                    source.socket.fileno(), self._pipe[1], min(most, _PIPE_SIZE), flags=os.SPLICE_F_NONBLOCK
                )
            except BlockingIOError:
                return None
            source._count(moved)
            self._in_pipe = moved
            return moved
        if not (data := source.read()):
            return None if data is None else 0
        source.unread(data[most:])
        self.write(data := data[:most])
        self._copied += len(data)
        if sys.platform == "linux" and self._copied > _PIPE_SIZE and not (self._pipe or self._tls or source._tls):
            with suppress(OSError):
                self._pipe = os.pipe()
                fcntl.fcntl(self._pipe[1], fcntl.F_SETPIPE_SZ, _PIPE_SIZE)
        return len(data)

    def flush(self) -> bool:
        """Send what fits, and say whether that was all."""
        while sys.platform == "linux" and self._pipe and self._in_pipe:
            try:
                sent = os.splice(self._pipe[0], self.socket.fileno(), self._in_pipe, flags=os.SPLICE_F_NONBLOCK)
            except BlockingIOError:
                return False
            self._count(sent)
            self._in_pipe -= sent
        while self._unsent:
            try:
                sent = self.socket.send(self._unsent[0], getattr(socket, "MSG_NOSIGNAL", 0))
            except BlockingIOError:
                return False
            self._count(sent)
            if rest := self._unsent.popleft()[sent:]:
                self._unsent.appendleft(rest)
        return True

    def receive(self, deadline: float) -> bytes:
        while (data := self.read()) is None:
            self.wait(select.POLLIN, deadline)
        if time.monotonic() > deadline:
            raise TimeoutError
        return data

    def send(self, data: bytes, deadline: float) -> None:
        self.write(data)
        while not self.flush():
            self.wait(select.POLLOUT, deadline)

    def wait(self, events: int, deadline: float) -> None:
        while not wait_for({self: events}):
            self.check()
            if time.monotonic() > deadline:
                raise TimeoutError
        self.check()

    def start_tls(self, context: ssl.SSLContext, server_name: str | None, deadline: float) -> None:
        """As the client if there is a `server_name`. Raises `ssl.SSLError`."""
        self._incoming.write(self._unread)
        self._unread = b""
        tls = context.wrap_bio(self._incoming, self._outgoing, server_name is None, server_name)
        while True:
            try:
                tls.do_handshake()
                break
            except ssl.SSLWantReadError:
                pass
            finally:
                self.send(self._outgoing.read(), deadline)  # on failure, the alert
            if not (data := self.receive(deadline)):
                raise ConnectionResetError
            self._incoming.write(data)
        self._tls = tls

    def has_hung_up(self) -> bool:
        return wait_for({self: _HUNG_UP}, 0)

    def end_writing(self) -> None:
        with suppress(OSError):
            if self._tls is not None:
                # `unwrap` sends the closing alert, then looks for the answer to it. Keep it from what is unread.
                waiting = self._incoming.read()
                with suppress(ssl.SSLError):
                    self._tls.unwrap()
                self._incoming.write(waiting)
                self.write(b"")
            if self.flush():
                self.socket.shutdown(socket.SHUT_WR)

    def reset_on_close(self) -> None:
        """So that half of an answer cannot pass for the whole."""
        with suppress(OSError):
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    def close(self) -> None:
        pipe, self._pipe = self._pipe, None
        for fd in pipe or ():
            os.close(fd)
        self.socket.close()

    def _receive(self) -> bytes | None:
        try:
            data = self.socket.recv(_PIECE)
        except BlockingIOError:
            return None
        self._count(len(data))
        return data

    def _decrypt(self, tls: ssl.SSLObject) -> bytes | None:
        records: list[bytes] = []
        while True:
            try:
                while record := tls.read(16 << 10):
                    records.append(record)
                return b"".join(records)
            except ssl.SSLZeroReturnError:
                return b"".join(records)
            except ssl.SSLWantReadError:
                if records:
                    return b"".join(records)
            # Many servers close with no alert. Where HTTP gave a length or chunks, it shows what is missing.
            if not (data := self._receive()):
                return data
            self._incoming.write(data)


def wait_for(events: dict[Wire, int], seconds: float = limits.RECHECK_SECONDS) -> bool:
    poller = select.poll()
    for wire, mask in events.items():
        poller.register(wire.socket, mask)
    return bool(poller.poll(seconds * 1000))
