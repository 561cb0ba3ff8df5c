"""`ws.expose`: listeners on the host's loopback, whose connections go on to a port inside the container."""

import re
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from workstead._egress.environment import PROXY_PORT
from workstead._errors import ClosedError, InvalidArgumentError, NotFoundError, UnavailableError
from workstead._fs.ledger import Ledger
from workstead._runtime import losses
from workstead.backends._container.splice import reset, splice

_MOST_PORTS = 64
_MOST_CONNECTIONS = 128  # each costs the host two threads and two descriptors
_MOST_REFUSALS = 32  # beyond these, a connection is reset with no reason given
_PATIENCE = 2.0  # for a server that is starting, or starting again
_RETRY_PAUSE = 0.05
_REFUSAL_SECONDS = 1.0
_REQUEST_LINE = re.compile(rb"[A-Z]{3,20} \S+ HTTP/1\.[01]\r?\n")


class Ports:
    def __init__(self, ledger: Ledger, dial: Callable[[int], socket.socket | None]) -> None:
        """`dial` connects to a port in the container, or gives None if nothing listens there."""
        self._ledger = ledger
        self._dial = dial
        self._lock = threading.Lock()
        self._doors: dict[int, _Door] = {}
        self._closed = False
        self._connections = threading.Semaphore(_MOST_CONNECTIONS)
        self._threads = threading.Semaphore(_MOST_CONNECTIONS + _MOST_REFUSALS)

    def expose(self, port: int) -> str:
        _check(port)
        with self._lock:
            if self._closed:
                raise ClosedError("This workspace is closed. Open it again with workstead.open().")
            if port not in self._doors:
                if len(self._doors) >= _MOST_PORTS:
                    raise InvalidArgumentError(
                        f"At most {_MOST_PORTS} ports can be exposed. Close one with unexpose()."
                    )
                try:
                    self._doors[port] = door = _Door(port, self._threads, self._serve)
                except OSError as error:
                    raise UnavailableError(f"Port {port} could not be exposed: {error.strerror}.") from None
                self._ledger.recorder.record("expose", str(port), detail=door.url)
            return self._doors[port].url

    def unexpose(self, port: int) -> None:
        _check(port)
        with self._lock:
            if port not in self._doors:
                raise NotFoundError(f"Port {port} is not exposed. Give the container's port, as for expose().")
            self._shut(port)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for port in list(self._doors):
                self._shut(port)

    def _shut(self, port: int) -> None:
        door = self._doors.pop(port)
        door.close()
        self._ledger.recorder.record("unexpose", str(port), detail=door.url)

    def _serve(self, door: "_Door", client: socket.socket) -> None:
        if not self._connections.acquire(blocking=False):
            reason = f"This workspace's ports have {_MOST_CONNECTIONS} connections open, the most allowed. Close some."
            return self._refuse(door, client, "503 Service Unavailable", reason)
        try:
            if server := self._dial_patiently(door):
                with server:
                    self._ledger.recorder.note("inbound", str(door.port))
                    if door.track(server):
                        try:
                            splice(client, server, lambda: losses.note_use(self._ledger.folder))
                        finally:
                            door.forget(server)
                return None
        finally:
            self._connections.release()
        reason = f"Nothing listens on port {door.port} in the container. Start the server there, and try again."
        return self._refuse(door, client, "502 Bad Gateway", reason)

    def _dial_patiently(self, door: "_Door") -> socket.socket | None:
        give_up = time.monotonic() + _PATIENCE
        while (server := self._dial(door.port)) is None:
            if time.monotonic() >= give_up or door.closed.wait(_RETRY_PAUSE):
                return None
        losses.note_use(self._ledger.folder)
        return server

    def _refuse(self, door: "_Door", client: socket.socket, status: str, reason: str) -> None:
        """Only a client that speaks HTTP is told why. Any other would take the words for its server's."""
        if door.closed.is_set():
            return
        self._ledger.recorder.note("inbound", str(door.port), "error", detail=reason)
        give_up = time.monotonic() + _REFUSAL_SECONDS
        client.settimeout(_REFUSAL_SECONDS)
        with suppress(OSError):
            if _REQUEST_LINE.match(client.recv(1 << 16)):
                body = f"workstead: {reason}\n"
                fields = f"Content-Type: text/plain\r\nContent-Length: {len(body)}\r\nConnection: close"
                client.sendall(f"HTTP/1.1 {status}\r\n{fields}\r\n\r\n{body}".encode())
                client.shutdown(socket.SHUT_WR)
                while client.recv(1 << 16) and time.monotonic() < give_up:  # closing on unread bytes would reset it
                    pass
                return
        reset(client)


class _Door:
    """One listener, and all that it has let in."""

    def __init__(self, port: int, room: threading.Semaphore, serve: Callable[["_Door", socket.socket], None]) -> None:
        self.port = port
        self.closed = threading.Event()
        self._room = room
        self._serve = serve
        self._changed = threading.Condition()
        self._sockets: set[socket.socket] = set()
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=512)
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self._acceptor = threading.Thread(target=self._accept, name="workstead-port", daemon=True)
        self._acceptor.start()

    def track(self, connection: socket.socket) -> bool:
        with self._changed:
            if not self.closed.is_set():
                self._sockets.add(connection)
            return not self.closed.is_set()

    def forget(self, connection: socket.socket) -> None:
        with self._changed:
            self._sockets.discard(connection)
            connection.close()
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self.closed.set()
            for each in (self._listener, *self._sockets):
                with suppress(OSError):
                    each.shutdown(socket.SHUT_RDWR)
            self._changed.wait_for(lambda: not self._sockets)
        self._acceptor.join()
        self._listener.close()

    def _accept(self) -> None:
        while not self.closed.is_set():
            try:
                client, _ = self._listener.accept()
            except OSError:  # closed, or out of descriptors for now
                self.closed.wait(_RETRY_PAUSE)
                continue
            if self.track(client) and self._room.acquire(blocking=False):
                try:
                    threading.Thread(target=self._attend, args=(client,), name="workstead-port", daemon=True).start()
                    continue
                except RuntimeError:  # out of threads
                    self._room.release()
            reset(client)
            self.forget(client)

    def _attend(self, client: socket.socket) -> None:
        try:
            self._serve(self, client)
        finally:
            self._room.release()
            self.forget(client)


def _check(port: int) -> None:
    if type(port) is not int or not 1 <= port <= 65535:
        raise InvalidArgumentError(f"A port is a whole number from 1 to 65535, not {port!r:.100}.")
    if port == PROXY_PORT:
        raise InvalidArgumentError(f"Port {port} is the container's way to the proxy. Have the server use another.")
