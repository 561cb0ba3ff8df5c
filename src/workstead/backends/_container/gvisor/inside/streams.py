"""Join a TCP connection in gVisor's own network to a socket that the host has sent in."""

from __future__ import annotations

import _socket
import os
import select

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    from workstead.backends._container.gvisor.inside.flows import Flow, Waiters
else:
    from flows import Flow

_LOOPBACKS = ((_socket.AF_INET, "127.0.0.1"), (_socket.AF_INET6, "::1"))


def join(waiters: Waiters, connection: _socket.socket, host: int) -> None:
    """Both are closed, here or when both directions have ended."""
    flows = []
    try:
        connection.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        for source, sink in ((connection.fileno(), host), (host, connection.fileno())):
            flows.append(Flow(waiters, source, sink, _half_close))
    except OSError:  # out of descriptors
        for flow in flows:
            flow.end()
    finally:
        connection.close()
        os.close(host)


def _half_close(flow: Flow) -> None:
    sink = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM, 0, flow.sink)
    try:
        sink.shutdown(_socket.SHUT_WR)
    except OSError:
        pass
    finally:
        sink.detach()


def dial(waiters: Waiters, port: int, host: int, attempt: int = 0) -> None:
    """The host reads one byte and then the server's, or nothing at all if no server listens."""
    if attempt == len(_LOOPBACKS):
        return os.close(host)
    family, address = _LOOPBACKS[attempt]
    try:
        connection = _socket.socket(family)
    except OSError:
        return dial(waiters, port, host, attempt + 1)

    def conclude() -> None:
        try:
            if connection.getsockname() == connection.getpeername():  # with no listener, it can connect to itself
                raise ConnectionRefusedError
            os.write(host, b"!")
        except OSError:
            connection.close()
            dial(waiters, port, host, attempt + 1)
        else:
            join(waiters, connection, host)

    connection.setblocking(False)
    connection.connect_ex((address, port))
    return waiters.add(connection.fileno(), select.POLLOUT, conclude)
