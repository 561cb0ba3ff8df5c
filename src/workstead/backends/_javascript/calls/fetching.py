"""The host's half of `fetch`: one request and its answer. Redirects are followed in the isolate, a request a hop.

Each exchange has a thread, which reads a little ahead of the script and ends with the answer or with the run.
"""

import socket
import threading
from collections.abc import Callable
from contextlib import closing
from typing import Any

from workstead._egress.client import Body, Client, RefusedError, Request, RequestError, Url, decoded
from workstead._runtime.job import Job
from workstead.backends._javascript.calls.budget import LARGEST_CALL, MOST_READ
from workstead.backends._line import StoppedError

MOST_UNFINISHED = 128
MOST_UNREAD = 64 << 20

_READ_AHEAD = 256 * 1024
_POLL_SECONDS = 0.02
_WITHOUT_BODY = (204, 205, 304)
_CODES = {"denied": "EACCES", "unresolved": "ENOTFOUND", "unreachable": "ECONNREFUSED", "partial": "ECONNRESET"}


class _Exchange:
    def __init__(self, check_run: Callable[[], None]) -> None:
        self.head: dict[str, Any] | None = None
        self.unread = bytearray()
        self.failure: dict[str, Any] | None = None
        self.is_finished = False
        self.was_read = False
        self._check_run = check_run
        self._changed = threading.Condition()

    def fail(self, reason: str, code: str | None = None) -> None:
        with self._changed:
            self.failure = self.failure or {"failure": reason, "code": code}
            self._changed.notify_all()

    def drop(self, reason: str) -> None:
        with self._changed:
            self.fail(reason)
            self.unread.clear()

    def carry_out(self, connect: Callable[[], socket.socket], request: Request) -> None:
        try:
            with closing(Client(connect, self._check).send(request)) as response:
                headers = [[name.decode("latin-1"), value.decode("latin-1")] for name, value in response.headers]
                with self._changed:
                    self.head = {
                        "status": response.status,
                        "reason": response.reason.decode("latin-1"),
                        "headers": headers,
                    }
                    self._changed.notify_all()
                if request.method != "HEAD" and response.status not in _WITHOUT_BODY:
                    for piece in decoded(response):
                        with self._changed:
                            self._wait(lambda: len(self.unread) < _READ_AHEAD)
                            self._check()
                            self.unread += piece
                            self._changed.notify_all()
        except RequestError as error:
            reason = str(error).removeprefix("workstead: ") if isinstance(error, RefusedError) else str(error)
            self.fail(reason, _CODES.get(error.kind))
        except StoppedError:
            self.fail("The run has ended.")
        except Exception as error:
            self.fail(f"The request could not be made ({type(error).__name__}).")
        finally:
            with self._changed:
                self.is_finished = True
                self._changed.notify_all()

    def await_head(self) -> dict[str, Any] | None:
        with self._changed:
            self._wait(lambda: self.head is not None)
            return self.head or self.failure

    def take(self) -> bytes | dict[str, Any] | None:
        """The next piece, a failure, or None at the end."""
        self.was_read = True
        with self._changed:
            self._wait(lambda: bool(self.unread) or self.is_finished)
            piece = bytes(self.unread)
            self.unread.clear()
            self._changed.notify_all()
            return piece or self.failure

    def _wait(self, is_ready: Callable[[], bool]) -> None:
        while not is_ready() and self.failure is None:
            self._check_run()
            self._changed.wait(_POLL_SECONDS)

    def _check(self) -> None:
        self._check_run()
        if self.failure is not None:
            raise StoppedError


class Fetches:
    def __init__(self, job: Job, check_run: Callable[[], None]) -> None:
        """`check_run` raises `StoppedError` once the run has ended."""
        self._job = job
        self._check_run = check_run
        self._exchanges: dict[int, _Exchange] = {}
        self._received = 0

    def start(self, number: int, url: str, method: str, headers: list[list[str]], body: bytes | None) -> Any:
        try:
            if body is not None and len(body) > LARGEST_CALL:
                raise RequestError(
                    "request", f"A request's body takes up to {LARGEST_CALL >> 20} MiB. Use the container."
                )
            fields = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers]
            request = Request(method, Url.parse(url), fields, None if body is None else Body.of(body))
            self._make_room()
        except RequestError as error:
            return {"failure": str(error), "code": None}
        self._job._escape("it uses the network")
        exchange = self._exchanges[number] = _Exchange(self._check_run)
        arguments = (self._job._passage.connect, request)
        threading.Thread(target=exchange.carry_out, args=arguments, name="workstead-fetch", daemon=True).start()
        return None

    def head(self, number: int) -> Any:
        exchange = self._exchanges.get(number)
        return exchange.await_head() if exchange else {"failure": "The request was cancelled.", "code": None}

    def read(self, number: int) -> Any:
        if (exchange := self._exchanges.get(number)) is None:
            reason = "Its body was dropped, since too many answers were left unread. Read or cancel each as it comes."
            return {"failure": reason, "code": None}
        piece = exchange.take()
        self._received += len(piece) if isinstance(piece, bytes) else 0
        if self._received > MOST_READ:
            piece = {"failure": f"One run fetches up to {MOST_READ >> 20:,} MiB. Use the container.", "code": None}
        if not isinstance(piece, bytes):
            self.cancel(number)
        return piece

    def cancel(self, number: int) -> None:
        if (exchange := self._exchanges.pop(number, None)) is not None:
            exchange.drop("The request was cancelled.")

    def _make_room(self) -> None:
        """Scripts often look only at the status. The oldest bodies that nobody has begun to read go first."""
        exchanges = list(self._exchanges.items())
        unfinished = sum(not exchange.is_finished for _, exchange in exchanges)
        unread = sum(len(exchange.unread) + 16384 for _, exchange in exchanges)
        for number, exchange in exchanges:
            if unfinished < MOST_UNFINISHED and unread < MOST_UNREAD:
                return
            if exchange.head and not exchange.was_read and (unread >= MOST_UNREAD or not exchange.is_finished):
                unfinished -= not exchange.is_finished
                unread -= len(exchange.unread) + 16384
                self.cancel(number)
        if unfinished >= MOST_UNFINISHED:
            raise RequestError("request", f"One run has up to {MOST_UNFINISHED} answers under way. Finish some first.")
