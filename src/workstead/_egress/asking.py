"""Put a request to the application's gate."""

from collections.abc import Callable
from urllib.parse import quote

import h11

from workstead._egress.hosts import parse_url
from workstead._egress.messages import FRAMING, Request, value_of, without
from workstead._egress.refusal import RefusalError
from workstead._policy.gate import Gate, GateRefusedError, NetworkEvent

_PRINTABLE = bytes(range(0x21, 0x7F))


def ask(gate: Gate, request: Request, run: str | None, give_up: Callable[[], bool]) -> Request:
    """The request as the gate wants it, which the rules have yet to see. Raises `RefusalError`."""
    names = dict.fromkeys(name.lower() for name, _ in request.headers)
    shown = {name.decode(): value_of(request.headers, name).decode("latin-1") for name in names}
    try:
        event = gate.ask(NetworkEvent, run, give_up, method=request.method, url=str(request.url), headers=dict(shown))
    except GateRefusedError as refusal:
        raise RefusalError(f"the application's gate said no: {refusal}".rstrip(".")) from None
    try:
        return _rewritten(request, shown, event)
    except (ValueError, h11.LocalProtocolError):  # their text may quote a credential that the gate put in
        raise RefusalError("the application's gate rewrote it into something that is not an HTTP request") from None


def _rewritten(request: Request, shown: dict[str, str], event: NetworkEvent) -> Request:
    url, headers = parse_url(event.url), request.headers
    url = url._replace(path=quote(url.path, _PRINTABLE))
    if event.headers != shown:
        written = {name.lower(): value for name, value in event.headers.items()}
        given = [(name.encode(), value.encode("latin-1")) for name, value in written.items()]
        # The body is the same, so its length is too.
        headers = without(given, *FRAMING) + [header for header in headers if header[0].lower() in FRAMING]
    moved = (url.scheme, url.target) != (request.url.scheme, request.url.target)
    if moved and value_of(headers, b"host") == value_of(request.headers, b"host"):
        headers = without(headers, b"host")
    if event.method == "CONNECT":
        raise ValueError("a request cannot become a tunnel")
    h11.Request(method=event.method, target=url.path, headers=headers, http_version="1.0")  # only to check them
    return Request(event.method, url, headers)
