"""HTTP to one server, and what is done when that fails."""

import ipaddress
import json
import os
import random
import socket
import ssl
import threading
import time
import urllib.request
import weakref
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

import httpx

from workstead._errors import AccessError, Error, InvalidArgumentError, UnavailableError
from workstead._wire.failures import Failure, code_of, revive
from workstead._wire.values import decode

PATIENCE_SECONDS = 30.0  # for how long a call is tried again

_NOTHING_WAS_DONE = ("rate_limited", "shutting_down")
_NOT_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError)
_FROM_A_GATEWAY = (502, 503, 504)
# A call such as a clone may take any time, so it is the kernel that notices a peer which has vanished.
_KEEPALIVE = [
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    *(
        (socket.IPPROTO_TCP, getattr(socket, name), value)
        for name, value in (("TCP_KEEPIDLE", 20), ("TCP_KEEPALIVE", 20), ("TCP_KEEPINTVL", 10), ("TCP_KEEPCNT", 4))
        if hasattr(socket, name)
    ),
]

Content = bytes | Callable[[], Iterable[bytes]]  # a function, so that it can be sent again


class UnreachedError(UnavailableError):
    """Not the server's word, but the lack of it."""


class Patience:
    """Backs off between tries, for a bounded time from the first failure."""

    def __init__(self) -> None:
        self.renew()

    def renew(self) -> None:
        self._give_up: float | None = None
        self._pause = 0.02

    def wait(self) -> bool:
        """Whether to try again."""
        self._give_up = self._give_up or time.monotonic() + PATIENCE_SECONDS
        if (left := self._give_up - time.monotonic()) <= 0:
            return False
        time.sleep(min(left, self._pause * random.uniform(0.5, 1)))
        self._pause = min(2 * self._pause, 2)
        return True


class Connection:
    def __init__(self, url: str, token: str | None) -> None:
        self.url = _checked_url(url)
        self._authorization = f"Bearer {_checked_token(token)}"
        self._has_answered = False  # until then, a failure to connect is more likely a wrong URL than a restart
        self._lock = threading.Lock()
        self._pools: dict[int, httpx.HTTPTransport] = {}  # by process: a forked child must not read our answers
        weakref.finalize(self, _close, self._pools)

    def close(self) -> None:
        _close(self._pools)

    def send(
        self,
        method: str,
        path: str,
        *,
        repeatable: bool,
        require_open: Callable[[], None],
        content: Content = b"",
        headers: Mapping[str, str],
        stream: bool = False,
        silence: float | None = None,
    ) -> httpx.Response:
        """A successful answer, or the error that it stands for.

        One that is not `repeatable` is sent again only if it is sure to have done nothing. `silence` is the
        longest that a server in good health leaves this request without a byte.
        """
        patience, may_have_arrived = Patience(), False
        timeout = {"timeout": httpx.Timeout(None, connect=10, read=silence).as_dict()}
        headers = {"authorization": self._authorization, "accept-encoding": "identity", **headers}
        while True:
            require_open()
            body = content() if callable(content) else content
            request = httpx.Request(method, self.url + path, headers=headers, content=body, extensions=timeout)
            try:
                response = self._exchange(request, stream)
            except httpx.TransportError as error:
                require_open()
                may_have_arrived |= not isinstance(error, _NOT_SENT)
                is_worth_it = repeatable if may_have_arrived else self._has_answered
                if not (is_worth_it and patience.wait()):
                    raise self.lost(error, in_doubt=may_have_arrived and not repeatable) from None
                continue
            if response.is_success:
                return response
            refusal = self._refusal(response)
            code = isinstance(refusal, Error) and code_of(refusal)
            if not ((code in _NOTHING_WAS_DONE or (repeatable and code == "owner_lost")) and patience.wait()):
                raise refusal

    def lost(self, cause: object, *, in_doubt: bool = False) -> UnreachedError:
        why = (str(cause) or type(cause).__name__).rstrip(".")
        if in_doubt:
            return UnreachedError(
                f"The connection to {self.url} was lost before its answer came ({why}). The call may or may not have "
                "taken effect: look, such as in history.steps(), before you repeat it."
            )
        return UnreachedError(f"Cannot reach the server at {self.url} ({why}). Check that it is up, and the URL.")

    def foreign(self, response: httpx.Response) -> UnavailableError:
        return UnavailableError(
            f"{self.url} answered {response.status_code} {response.reason_phrase:.40}, and not as Workstead does. "
            "Check the URL, and any proxy on the way."
        )

    def _exchange(self, request: httpx.Request, stream: bool) -> httpx.Response:
        response = self._pool().handle_request(request)
        if not (stream and response.is_success):
            try:
                response.read()
            finally:
                response.close()
        if response.status_code in _FROM_A_GATEWAY and _failure_in(response) is None:
            raise httpx.ReadError(f"a proxy answered {response.status_code}")
        self._has_answered = True
        return response

    def _refusal(self, response: httpx.Response) -> Error | OSError:
        return revive(failure) if (failure := _failure_in(response)) else self.foreign(response)

    def _pool(self) -> httpx.HTTPTransport:
        if (pool := self._pools.get(pid := os.getpid())) is None:
            with self._lock:
                if (pool := self._pools.get(pid)) is None:
                    pool = self._pools[pid] = _transport(httpx.URL(self.url))
        return pool


def _transport(url: httpx.URL) -> httpx.HTTPTransport:
    return httpx.HTTPTransport(
        verify=url.scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),  # certificates are slow to load
        proxy=_proxy_for(url),
        # Sooner than a proxy is likely to drop an idle connection, which would leave a write in doubt.
        limits=httpx.Limits(max_connections=None, max_keepalive_connections=None, keepalive_expiry=4),
        socket_options=_KEEPALIVE,
    )


def _proxy_for(url: httpx.URL) -> httpx.Proxy | None:
    is_direct = _is_loopback(url.host) or urllib.request.proxy_bypass(url.host)
    if is_direct or not (given := urllib.request.getproxies().get(url.scheme)):
        return None
    with suppress(httpx.InvalidURL, ValueError):
        if (proxy := httpx.Proxy(given if "://" in given else f"http://{given}")).url.scheme in ("http", "https"):
            return proxy
    raise InvalidArgumentError(
        f"${url.scheme.upper()}_PROXY is not like http://HOST:PORT. Correct it, or add {url.host} to $NO_PROXY."
    )


def _close(pools: dict[int, httpx.HTTPTransport]) -> None:
    if pool := pools.pop(os.getpid(), None):
        pool.close()


def _failure_in(response: httpx.Response) -> Failure | None:
    with suppress(ValueError, LookupError, TypeError):
        failure: Failure | None = decode(Failure, json.loads(response.content)["error"])
        return failure
    return None


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _checked_url(url: Any) -> str:
    with suppress(httpx.InvalidURL, TypeError, ValueError, AttributeError):
        parsed = httpx.URL(url.strip())
        is_plain = not (parsed.userinfo or parsed.query or parsed.fragment) and (parsed.port or 0) < 1 << 16
        if parsed.scheme in ("http", "https") and parsed.host and is_plain:
            return str(parsed).rstrip("/")
    # Not quoted: it may be the token, out of place.
    raise InvalidArgumentError("A server's URL is like http://127.0.0.1:8470, with no credentials and no query.")


def _checked_token(token: Any) -> str:
    given = os.environ.get("WORKSTEAD_TOKEN", "") if token is None else token
    if isinstance(given, str) and not (given := given.strip(" \t\r\n\ufeff")):  # as it may be read from a file
        raise AccessError("There is no token for the server. Pass one to connect(), or set $WORKSTEAD_TOKEN.")
    if not (isinstance(given, str) and given.isascii() and given.isprintable()):
        raise InvalidArgumentError("A token is one line of ASCII text. Of a workstead.Token, pass its secret.")
    return given
