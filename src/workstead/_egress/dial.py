"""Open a connection to a target that the rules allow, at an address that they allow."""

import errno
import os
import select
import socket
import ssl
import time
from collections.abc import Callable
from functools import lru_cache
from ipaddress import IPv6Address, ip_address
from itertools import zip_longest
from typing import NamedTuple

import h11

from workstead._egress import limits
from workstead._egress.hosts import Address, Host, Target, parse_url
from workstead._egress.messages import read_head
from workstead._egress.refusal import RefusalError
from workstead._egress.settings import Settings
from workstead._egress.upstream import Upstream
from workstead._egress.wire import Wire, wait_for

_MOST_ADDRESSES = 8
NewWire = Callable[[socket.socket], Wire]


class Line(NamedTuple):
    """An open connection, and what it was allowed as."""

    wire: Wire
    target: Target
    addresses: list[Address]  # the one connected to; through an upstream proxy, all that it may have chosen from
    upstream: Upstream | None
    forwards: bool = False  # it ends at the upstream proxy, which takes whole URLs
    secure: bool = False

    @property
    def login(self) -> list[tuple[bytes, bytes]]:
        """The headers that each request on it carries for the upstream proxy."""
        return self.upstream.headers() if self.forwards and self.upstream else []


def resolve(name: str) -> list[str]:
    return [str(found[4][0]) for found in socket.getaddrinfo(name.encode(), None, type=socket.SOCK_STREAM)]


def dial(target: Target, settings: Settings, new_wire: NewWire, seconds: float, *, plain_http: bool = False) -> Line:
    """Raises `RefusalError`."""
    rules, upstream = settings.rules, settings.upstream
    rules.check(target)
    # Behind a proxy, names often resolve only there, and its own rules go by name. It could be told another address
    # than we were, so it gets only names that the user chose.
    by_name = upstream is not None and (rules.names_host(target) or not isinstance(target.host, str))
    if not (addresses := rules.usable(target, _addresses(target.host))) and not by_name:
        raise RefusalError(f"the name {target.host} could not be resolved", kind="unresolved")
    if upstream is None:
        wire, address = _connect(addresses, target.port, new_wire, seconds, str(target))
        return Line(wire, target, [address], None)
    login, proxy = upstream.headers(), parse_url(upstream.url).target
    wire, _ = _connect(_addresses(proxy.host), proxy.port, new_wire, seconds, "the upstream proxy")
    if plain_http and by_name:
        return Line(wire, target, addresses, upstream, forwards=True)
    try:
        _open_tunnel(wire, target if by_name else Target(addresses[0], target.port), login)
    except BaseException:
        wire.close()
        raise
    return Line(wire, target, addresses, upstream)


def secure(line: Line, seconds: float) -> Line:
    """Speak TLS on it, to a server that the host trusts to be the target."""
    context = _client_context(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
    try:
        line.wire.start_tls(context, str(line.target.host), time.monotonic() + seconds)
    except ssl.SSLCertVerificationError as error:
        raise RefusalError(
            f"the certificate of {line.target} could not be verified: {error.verify_message.rstrip('.')}",
            "To trust another authority, set SSL_CERT_FILE in the application's environment.",
            "tls",
        ) from None
    except TimeoutError:
        raise RefusalError(f"the TLS handshake with {line.target} timed out", kind="unreachable") from None
    except OSError:
        raise RefusalError(f"the TLS handshake with {line.target} failed", kind="tls") from None
    return line._replace(secure=True)


@lru_cache(4)
def _client_context(*trust: str | None) -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.set_alpn_protocols(["http/1.1"])
    return context


def _addresses(host: Host) -> list[Address]:
    if not isinstance(host, str):
        return [host]
    try:
        found = [ip_address(text.partition("%")[0]) for text in resolve(host)]
    except OSError:
        return []
    return list(dict.fromkeys((isinstance(each, IPv6Address) and each.ipv4_mapped) or each for each in found))


def _connect(addresses: list[Address], port: int, new_wire: NewWire, seconds: float, what: str) -> tuple[Wire, Address]:
    """Tries the next address whenever the last has had a moment, so that a dead one costs little."""
    families = (
        [each for each in addresses if (each.version == addresses[0].version) is same] for same in (True, False)
    )
    waiting = [each for pair in zip_longest(*families) for each in pair if each is not None][:_MOST_ADDRESSES]
    trying: dict[Wire, Address] = {}
    deadline, failure = time.monotonic() + seconds, errno.EHOSTUNREACH
    try:
        while (waiting or trying) and time.monotonic() < deadline:
            if waiting:
                address = waiting.pop(0)
                try:
                    trying[_begin(address, port, new_wire)] = address
                except OSError as error:
                    failure = error.errno or failure
                    continue
            wait_for(dict.fromkeys(trying, select.POLLOUT))
            for wire in list(trying):
                wire.check()
                if wait_for({wire: select.POLLOUT}, 0):
                    address = trying.pop(wire)
                    if not (failure := wire.socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)):
                        return wire, address
                    wire.close()
    finally:
        for wire in trying:
            wire.close()
    why = os.strerror(errno.ETIMEDOUT if trying else failure).lower()
    raise RefusalError(f"{what} could not be reached: {why}", kind="unreachable")


def _begin(address: Address, port: int, new_wire: NewWire) -> Wire:
    wire = new_wire(socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6))
    if (code := wire.socket.connect_ex((str(address), port))) not in (0, errno.EINPROGRESS):
        wire.close()
        raise OSError(code, os.strerror(code))
    return wire


def _open_tunnel(wire: Wire, target: Target, login: list[tuple[bytes, bytes]]) -> None:
    http, where = h11.Connection(h11.CLIENT), str(target).encode()
    deadline = time.monotonic() + limits.HEAD_SECONDS
    try:
        request = h11.Request(method=b"CONNECT", target=where, headers=[(b"Host", where), *login])
        wire.send(http.send(request) + http.send(h11.EndOfMessage()), deadline)
        answer = read_head(http, wire, deadline)
    except (OSError, h11.ProtocolError):
        answer = None
    if not isinstance(answer, h11.Response):
        raise RefusalError("the upstream proxy gave no answer", kind="unreachable")
    if answer.status_code // 100 != 2:
        raise RefusalError(f"the upstream proxy answered {answer.status_code}", kind="unreachable")
    wire.unread(http.trailing_data[0])
