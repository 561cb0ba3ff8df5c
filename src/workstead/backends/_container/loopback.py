"""Connect to a port on a container's own loopback."""

import socket
from contextlib import ExitStack, suppress

from workstead.backends._container.outlets import receive
from workstead.backends._container.sandbox import Sandbox

_SECONDS = 5.0


def connect_inside(sandbox: Sandbox, port: int) -> socket.socket | None:
    """None if nothing listens there. The sockets belong to the container's network, so they cannot reach the host's."""
    with ExitStack() as closing, suppress(OSError):
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        closing.enter_context(ours).settimeout(_SECONDS)
        with theirs:
            sandbox.request_sockets(theirs.fileno())
        for each in [closing.enter_context(socket.socket(fileno=fd)) for fd in receive(ours)[1]]:
            with suppress(OSError):
                each.settimeout(_SECONDS)
                each.connect(("127.0.0.1" if each.family == socket.AF_INET else "::1", port))
                if each.getsockname() != each.getpeername():  # with no listener, a socket can connect to itself
                    return socket.socket(fileno=each.detach())
    return None
