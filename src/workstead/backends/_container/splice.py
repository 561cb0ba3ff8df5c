"""Join two TCP connections, so that each end sees what the other does: its bytes, its half-close and its reset."""

import select
import socket
import struct
import threading
from collections.abc import Callable
from contextlib import suppress

_PIECE = 1 << 18
_PROBE_AFTER_SECONDS = 30  # a peer that has gone reads the same as one that has half closed, until it is probed


def splice(one: socket.socket, other: socket.socket, on_traffic: Callable[[], None]) -> None:
    """Returns once both directions have ended, or both sockets have been shut down."""
    for each in (one, other):
        each.settimeout(None)
        if each.family == socket.AF_UNIX:  # a relay out of gVisor
            continue
        each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        each.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        each.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _PROBE_AFTER_SECONDS)
    back = threading.Thread(target=_copy, args=(other, one, on_traffic), name="workstead-port", daemon=True)
    try:
        back.start()
    except RuntimeError:  # out of threads
        reset(one)
        return
    _copy(one, other, on_traffic)
    back.join()


def reset(connection: socket.socket) -> None:
    """Have its closing read as a failure, and not as the end of the data."""
    with suppress(OSError):
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("2i", 1, 0))


def _copy(source: socket.socket, sink: socket.socket, on_traffic: Callable[[], None]) -> None:
    poller = select.poll()
    poller.register(source, select.POLLIN)
    poller.register(sink, 0)  # only its failure
    with suppress(OSError):  # the sink has gone. The other direction still passes on what it sent before that
        while source.fileno() in dict(poller.poll()):
            try:
                data = source.recv(_PIECE)
            except OSError:
                reset(sink)
                return
            if not data:
                sink.shutdown(socket.SHUT_WR)
                return
            on_traffic()
            sink.sendall(data, socket.MSG_NOSIGNAL)
