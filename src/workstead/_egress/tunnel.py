"""CONNECT: open the tunnel, see what is spoken in it, and pass that through or read it."""

import select
import ssl
import time

from workstead._egress import limits
from workstead._egress.flows import join
from workstead._egress.hello import HelloReader, protocol_of
from workstead._egress.hosts import DEFAULT_PORTS, Target, parse_host
from workstead._egress.refusal import RefusalError
from workstead._egress.rules import to_allow
from workstead._egress.trust import authority_file
from workstead._egress.visit import Visit
from workstead._egress.wire import Wire, wait_for

ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"
_ACCESS_DENIED = bytes([21, 3, 3, 0, 2, 2, 49])  # a fatal TLS alert


def prepare(visit: Visit, target: Target) -> None:
    """Before answering. Where each request is to be read first, nothing leaves yet, not even a look-up."""
    settings = visit.proxy.settings.fresh()
    settings.rules.check(target)
    if visit.network.gate.present or settings.grants.watches(target):
        visit.hang_up()
    else:
        visit.connect(target, settings)
        visit.begin(unscrubbed=True)


def enter(visit: Visit, target: Target) -> str | None:
    """The scheme of the requests that can now be read from the client, or None once the tunnel has ended."""
    deadline = time.monotonic() + limits.HEAD_SECONDS
    match _listen(visit, target, deadline):
        case None:
            return None
        case "http":
            return "http"
        case "tls":
            _check_hello(visit.client, target, deadline)
            if visit.line is None:
                _stand_in(visit, target, deadline)
                return "https"
        case _:
            if refusal := _against_other_protocols(visit, target):
                raise refusal
    assert visit.line is not None
    join(visit.client, visit.line.wire)
    return None


def _listen(visit: Visit, target: Target, deadline: float) -> str | None:
    client, server = visit.client, visit.line and visit.line.wire
    start, sent = b"", 0
    while (protocol := protocol_of(start)) is None:
        visit.check()
        if time.monotonic() > deadline:
            raise RefusalError("the tunnel was opened, and no whole request came through it", status=408)
        if (data := client.read()) == b"":
            return None
        if data:
            start += data
        elif server is not None and (greeting := server.read()) is not None:  # as SSH and SMTP servers do
            if not greeting:
                return None
            server.unread(greeting)
            protocol = "other"
            break
        elif server is not None and start[sent:] and not _against_other_protocols(visit, target):
            # Less than a line asks nothing of a web server, but may be all that another protocol says at first.
            server.send(start[sent:], deadline)
            sent = len(start)
        else:
            wait_for(dict.fromkeys(filter(None, [client, server]), select.POLLIN))
    if protocol == "http" and sent:
        visit.hang_up()
    client.unread(start if protocol == "http" else start[sent:])
    return protocol


def _check_hello(client: Wire, target: Target, deadline: float) -> None:
    reader = HelloReader()
    try:
        while not reader.feed(data := client.receive(deadline)):
            if not data:
                raise ValueError("it ends early")
        name = reader.server_name
        # No name is sent for an address. Without one, a shared server would choose the site by what is encrypted.
        if (parse_host(name.decode("ascii")) == target.host) if name is not None else not isinstance(target.host, str):
            client.unread(bytes(reader.received))
            return
        problem = f"its TLS server name (SNI) is not {target.host}"
    except (ValueError, TimeoutError):
        problem = "its TLS ClientHello could not be read"
    client.write(_ACCESS_DENIED)
    raise RefusalError(problem)


def _stand_in(visit: Visit, target: Target, deadline: float) -> None:
    from workstead._egress.authority import context_for

    try:
        context = context_for(authority_file(visit.network.home), target.host)
    except (OSError, ValueError):
        remedy = "Check that the disk has room. If ca/authority.pem in the home is damaged, delete it."
        raise RefusalError("the proxy could not make a certificate", remedy, "tls") from None
    try:
        visit.client.start_tls(context, None, deadline)
    except (ssl.SSLError, ConnectionError):
        remedy = "With a secret or a gate, programs must trust the certificates in $SSL_CERT_FILE."
        raise RefusalError("the program did not accept the proxy's certificate", remedy, "tls") from None


def _against_other_protocols(visit: Visit, target: Target) -> RefusalError | None:
    what = "the tunnel carries neither TLS nor HTTP"
    if visit.line is None:
        return RefusalError(f"{what}, and a gate or a secret needs its requests to be read")
    if target.port in DEFAULT_PORTS.values():
        return RefusalError(f"{what}, and port {target.port} is for those alone")
    if not visit.proxy.settings.recent().rules.names_port(target):
        return RefusalError(f"{what}, which takes a rule that names the port", to_allow(target))
    return None
