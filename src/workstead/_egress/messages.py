"""HTTP messages: reading a head within the limits, and the headers that are not passed on."""

import re
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import quote_from_bytes

import h11

from workstead._egress import limits
from workstead._egress.hosts import DEFAULT_PORTS, Url, parse_target
from workstead._egress.network import REASON_HEADER, REFUSAL_HEADER
from workstead._egress.refusal import RefusalError, explanation
from workstead._egress.wire import Wire

Headers = list[tuple[bytes, bytes]]
FRAMING = (b"content-length", b"transfer-encoding")
_ONE_HOP = (b"connection", b"keep-alive", b"proxy-authenticate", b"proxy-authorization", b"proxy-connection", b"te")
_OUR_OWN = (REFUSAL_HEADER.lower().encode(), REASON_HEADER.lower().encode())
_NEVER_PASSED = (*_ONE_HOP, b"trailer", b"upgrade", b"expect", *_OUR_OWN)
_ASCII = bytes(range(0x80))


class Request(NamedTuple):
    method: str
    url: Url
    headers: Headers

    def __repr__(self) -> str:
        """For the audit. A query may hold a credential of the agent's own."""
        return f"{self.method:.20} {str(self.url).partition('?')[0]:.500}"


def new_parser(role: type[h11.CLIENT] | type[h11.SERVER]) -> h11.Connection:
    return h11.Connection(role, max_incomplete_event_size=limits.HEAD_BYTES)


def read_head(http: h11.Connection, wire: Wire, deadline: float) -> object:
    """The next event. Raises `h11.RemoteProtocolError` and `TimeoutError`."""
    room, in_request_line = limits.HEAD_BYTES, http.our_role is h11.SERVER
    while (event := http.next_event()) is h11.NEED_DATA:
        if not room:
            raise h11.RemoteProtocolError("the head is too long", error_status_hint=431)
        data = wire.receive(deadline)
        if in_request_line:  # curl sends a query as it was typed, which servers take and h11 does not
            line, ending, rest = data.partition(b"\n")
            data, in_request_line = quote_from_bytes(line, _ASCII).encode() + ending + rest, not ending
        wire.unread(data[room:])
        http.receive_data(data[:room])
        room = max(0, room - len(data))
    return event


def value_of(headers: Headers, name: bytes) -> bytes:
    return b", ".join(value for key, value in headers if key.lower() == name)


def tokens_of(headers: Headers, name: bytes) -> list[bytes]:
    return [token for part in value_of(headers, name).lower().split(b",") if (token := part.strip())]


def without(headers: Headers, *names: bytes) -> Headers:
    return [(key, value) for key, value in headers if key.lower() not in names]


def end_to_end(headers: Headers) -> Headers:
    # A sender may not name these away: where a message ends, and whom it is for, must be the same on both sides.
    named = set(tokens_of(headers, b"connection")) - {*FRAMING, b"host", b"content-encoding"}
    if value_of(headers, b"transfer-encoding"):
        named.add(b"content-length")
    return without(headers, *_NEVER_PASSED, *named)


def check_host(request: Request) -> None:
    """A server that has many sites goes by this header, not by the name that the rules saw."""
    url = request.url
    if not (host := value_of(request.headers, b"host")):
        return
    try:
        named = [parse_target(host.decode(), port) for port in (DEFAULT_PORTS[url.scheme], url.target.port)]
    except ValueError:
        named = []
    if url.target not in named:
        raise RefusalError(f"its Host header does not name {url.target}, where it was going")


def answer_for(refusal: RefusalError, method: bytes = b"") -> bytes:
    body = explanation(refusal.kind, refusal.reason)
    phrase, reason = HTTPStatus(refusal.status).phrase, re.sub("[^ -~]", "?", refusal.reason[:300]).strip()
    if method == b"CONNECT":  # programs show nothing else of a tunnel that they did not get
        phrase += f" ({reason})"
    head = (
        f"HTTP/1.1 {refusal.status} {phrase}\r\n{REFUSAL_HEADER}: {refusal.kind}\r\n"
        f"Content-Type: text/plain; charset=utf-8\r\nContent-Length: {len(body.encode(errors='replace'))}\r\n"
        f"{REASON_HEADER}: {reason}\r\nConnection: close\r\n\r\n"
    )
    return (head + body * (method != b"HEAD")).encode(errors="replace")
