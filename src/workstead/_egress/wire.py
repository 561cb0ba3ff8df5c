"""A socket that never blocks, with or without TLS, and the loop that carries bytes between two of them."""

import select
import socket
import ssl
import struct
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress

from workstead._egress import limits

_PIECE = 256 << 10
_HUNG_UP = select.POLLHUP | getattr(select, "POLLRDHUP", 0)

Pieces = Iterator[bytes | None]  # None while there is nothing to read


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

    def flush(self) -> bool:
        """Send what fits, and say whether that was all."""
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
            # Many servers close with no alert. HTTP's own framing shows whether anything is missing.
            if not (data := self._receive()):
                return data
            self._incoming.write(data)


def wait_for(events: dict[Wire, int], seconds: float = limits.RECHECK_SECONDS) -> bool:
    poller = select.poll()
    for wire, mask in events.items():
        poller.register(wire.socket, mask)
    return bool(poller.poll(seconds * 1000))


class Flow:
    """One direction. `pieces` reads the source, and is asked for more only once the sink has taken the last."""

    def __init__(self, source: Wire, pieces: Pieces, sink: Wire, *, may_fail: bool = False) -> None:
        """With `may_fail`, a sink that takes no more only ends this flow: it may have answered already."""
        self.done = False
        self.failed = False
        self._source = source
        self._pieces = pieces
        self._sink = sink
        self._may_fail = may_fail

    def advance(self) -> tuple[Wire, int] | None:
        """What it is waiting for, unless it got somewhere."""
        try:
            if not self._sink.flush():
                return self._sink, select.POLLOUT
        except ConnectionError:
            if not self._may_fail:
                raise
            self.done = self.failed = True
            return None
        try:
            piece = next(self._pieces)
        except StopIteration:
            self.done = True
            return None
        if piece is None:
            return self._source, select.POLLIN
        self._sink.write(piece)
        return None


def carry(client: Wire, flows: list[Flow], finished: Callable[[], bool]) -> None:
    """Both ways at once, since a server may answer while the request is still coming."""
    active = time.monotonic()
    while not finished():
        client.check()
        waits = [flow.advance() for flow in flows if not flow.done]
        events: dict[Wire, int] = {}
        for wire, mask in filter(None, waits):
            events[wire] = events.get(wire, 0) | mask
        if None in waits or wait_for(events):
            active = time.monotonic()
        elif time.monotonic() - active > (limits.HUNG_UP_SECONDS if client.has_hung_up() else limits.IDLE_SECONDS):
            raise TimeoutError


def raw(source: Wire) -> Pieces:
    while (data := source.read()) != b"":
        yield data


def join(client: Wire, server: Wire, rewrite: Callable[[Pieces], Pieces] = iter) -> None:
    """Carry bytes until both have finished. `rewrite` gets the server's."""

    def then_end(pieces: Pieces, sink: Wire) -> Pieces:
        yield from pieces
        sink.end_writing()

    outward = Flow(client, then_end(raw(client), server), server, may_fail=True)
    inward = Flow(server, then_end(rewrite(raw(server)), client), client)
    carry(client, [outward, inward], lambda: outward.done and inward.done)
