"""One request and its answer, on a connection of their own."""

import selectors
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import h11

from workstead._egress.client.failures import RefusedError, RequestError
from workstead._egress.client.request import Header, Request
from workstead._egress.network import REASON_HEADER, REFUSAL_HEADER
from workstead._egress.refusal import explanation

_POLL_SECONDS = 0.02  # how soon a wait notices that its run has ended
_PIECE = 256 * 1024
_LARGEST_HEAD = 256 * 1024
_MOST_EARLY = 64 << 20  # of an answer that comes while the request is still being sent


class Client:
    """`seconds` bounds all that it does from now on, and `silence` each wait. `check_alive` raises to end any wait."""

    def __init__(
        self,
        connect: Callable[[], socket.socket],
        check_alive: Callable[[], None],
        *,
        seconds: float | None = None,
        silence: float | None = None,
    ) -> None:
        self.connect = connect
        self._check_alive = check_alive
        self._seconds = seconds
        self._silence = silence
        self._began = time.monotonic()

    def send(self, request: Request) -> "Response":
        """Returns once the answer's headers are in. Close it. Raises `RefusedError` or `RequestError`."""
        self.check()
        try:
            method, headers = request.verb or request.method, request.all_headers()
            head = h11.Request(method=method, target=str(request.url), headers=headers)
        except (h11.LocalProtocolError, UnicodeError):
            raise RequestError("request", "The method or a header is not valid in HTTP") from None
        exchange = _Exchange(self)
        try:
            response = Response(request, exchange.ask(head, request), exchange)
            if kind := (response.header(REFUSAL_HEADER.encode()) or b"").decode("latin-1"):
                raise RefusedError(kind, _reason(response, kind))
        except BaseException:
            exchange.close()
            raise
        return response

    def check(self, waiting_since: float | None = None) -> None:
        """Raise if the run has ended or the time is up."""
        self._check_alive()
        now = time.monotonic()
        if self._seconds is not None and now - self._began >= self._seconds:
            raise RequestError("timeout", f"Operation timed out after {int((now - self._began) * 1000)} milliseconds")
        if self._silence is not None and waiting_since is not None and now - waiting_since >= self._silence:
            raise RequestError("timeout", f"The server was silent for {self._silence:g} seconds")


class Response:
    def __init__(self, request: Request, head: h11.Response, exchange: "_Exchange") -> None:
        self.request = request
        self.version = head.http_version
        self.status = head.status_code
        self.reason = head.reason
        self.headers: list[Header] = head.headers.raw_items()
        self.is_followed = False  # a redirect that `follow` goes on from
        self.sent = exchange.sent  # bytes of the request's body
        self.received = 0  # bytes of this one's, so far
        self.check = exchange.client.check
        self.close = exchange.close
        self._exchange = exchange

    def header(self, name: bytes) -> bytes | None:
        return next((value for other, value in self.headers if other.lower() == name.lower()), None)

    def pieces(self) -> Iterator[bytes]:
        """The body as it arrives. One that is cut short raises `RequestError`."""
        while isinstance(event := self._exchange.next_event(), h11.Data):
            self.received += len(event.data)
            yield bytes(event.data)


class _Exchange:
    def __init__(self, client: Client) -> None:
        self.client = client
        self.sent = 0
        self._http = h11.Connection(h11.CLIENT, max_incomplete_event_size=_LARGEST_HEAD)
        self._head: h11.Response | None = None
        self._received = 0
        self._ended = False
        self._socket = client.connect()
        self._socket.setblocking(False)
        self._selector = selectors.PollSelector()
        self._selector.register(self._socket, selectors.EVENT_READ)

    def close(self) -> None:
        self._selector.close()
        self._socket.close()

    def ask(self, head: h11.Request, request: Request) -> h11.Response:
        try:
            with suppress(ConnectionError):  # whoever hung up may have said why first
                self._send_all(head, request)
        except h11.LocalProtocolError:
            raise RequestError("request", "The body's length is not what Content-Length says") from None
        while not self._has_head():
            self._wait(selectors.EVENT_READ)
            self._receive()
        assert self._head is not None
        return self._head

    def next_event(self) -> Any:
        while (event := self._parse()) is h11.NEED_DATA:
            self._wait(selectors.EVENT_READ)
            self._receive()
        return event

    def _send_all(self, head: h11.Request, request: Request) -> None:
        if not self._send(head):
            return
        for piece in request.body.pieces() if request.body else ():
            if piece and not self._send(h11.Data(data=piece)):
                return
            self.sent += len(piece)
        self._send(h11.EndOfMessage())

    def _send(self, event: h11.Event) -> bool:
        """False once the other side has made clear that it wants no more."""
        rest = memoryview(self._http.send(event) or b"")
        while rest:
            listens = selectors.EVENT_READ if self._received < _MOST_EARLY else 0
            if self._wait(selectors.EVENT_WRITE | listens) & selectors.EVENT_READ:
                self._receive()
                if (self._has_head() and self._head and self._head.status_code >= 300) or self._ended:
                    return False
            with suppress(BlockingIOError):
                rest = rest[self._socket.send(rest[:_PIECE]) :]
        return True

    def _has_head(self) -> bool:
        while self._head is None and (event := self._parse()) is not h11.NEED_DATA:
            if isinstance(event, h11.Response):
                self._head = event
            elif not isinstance(event, h11.InformationalResponse) or event.status_code == 101:
                raise RequestError("malformed", "The server switched to another protocol than HTTP")
        return self._head is not None

    def _parse(self) -> Any:
        try:
            return self._http.next_event()
        except h11.RemoteProtocolError:
            if not self._received:
                raise RequestError("empty", "Empty reply from server") from None
            if self._head is not None and self._ended:
                raise RequestError("partial", "The connection was closed before the whole answer had come") from None
            raise RequestError("malformed", "The server's answer is not valid HTTP") from None

    def _receive(self) -> None:
        try:
            data = self._socket.recv(_PIECE)
        except BlockingIOError:
            return
        except ConnectionError:
            raise RequestError("partial" if self._received else "empty", "The connection was reset") from None
        self._received += len(data)
        self._ended = not data
        self._http.receive_data(data)

    def _wait(self, events: int) -> int:
        self._selector.modify(self._socket, events)
        since = time.monotonic()
        while True:
            self.client.check(since)
            for _, ready in self._selector.select(_POLL_SECONDS):
                return ready


def _reason(refusal: Response, kind: str) -> str:
    text = b""
    with suppress(RequestError):
        text = b"".join(piece for piece, _ in zip(refusal.pieces(), range(16), strict=False))
    if not text:  # an answer to HEAD has no body
        reason = (refusal.header(REASON_HEADER.encode()) or b"").decode("latin-1")
        return explanation(kind, reason).strip()
    return text[:2000].decode(errors="replace").strip()
