"""What the supervisor hands to the host: connections to the proxy, terminals, and sockets on the container's loopback.

This runs inside the container too, on a Python as old as 3.8, and is loaded when a run first needs one of them.
"""

from __future__ import annotations

import _socket
import os
import sys

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Action = tuple[Any, ...]  # for `posix_spawn`

_IUTF8 = 0o40000  # so that erasing takes back a whole character
_NO_WAY_OUT = (
    b"HTTP/1.1 503 Service Unavailable\r\nWorkstead-Refusal: unreachable\r\nConnection: close\r\n\r\n"
    b"workstead: The application that started this process has gone, or is not taking its connections.\n"
)


def send(link: _socket.socket, message: bytes, fds: list[int]) -> None:
    rights = b"".join(fd.to_bytes(4, sys.byteorder) for fd in fds)
    link.sendmsg([message], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, rights)], _socket.MSG_DONTWAIT)


def _send_connection(link: _socket.socket, connection: _socket.socket) -> None:
    send(link, b"connection", [connection.fileno()])


def pass_connection(
    proxy: _socket.socket,
    link_for: Callable[[int], _socket.socket | None],
    hand_over: Callable[[_socket.socket, _socket.socket], None] = _send_connection,
) -> None:
    """`link_for` gives the link of the run that is connecting from a port."""
    try:
        fd, (_, port) = proxy._accept()  # type: ignore[attr-defined]
    except OSError:
        return
    connection = _socket.socket(fileno=fd)
    try:
        if (link := link_for(port)) is None:
            raise ConnectionError
        hand_over(link, connection)
    except OSError:
        try:
            connection.send(_NO_WAY_OUT, _socket.MSG_DONTWAIT)
            connection.recv(1 << 16, _socket.MSG_DONTWAIT)  # or closing would reset it
        except OSError:
            pass
    finally:
        connection.close()


def pass_sockets(reply: int) -> None:
    """A socket stays in the network that it was made in, so the host can do the connecting, and the waiting."""
    link, made = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET, 0, reply), []
    for family in (_socket.AF_INET, _socket.AF_INET6):
        try:
            made.append(_socket.socket(family))
        except OSError:
            continue
    try:
        send(link, b"sockets", [each.fileno() for each in made])
    except OSError:
        pass
    finally:
        for each in (link, *made):
            each.close()


class Terminal:
    """Spawn a command in this block, with the file actions that it gives. The terminal then goes to the host."""

    def __init__(self, winsize: bytes, link: _socket.socket, outputs: list[int]) -> None:
        import fcntl
        import termios

        try:
            self._master, self._slave = os.openpty()
        except OSError as error:
            raise OSError(error.errno, error.strerror, "No terminal could be made") from None
        self._link = link
        outputs.append(self._master)
        os.set_blocking(self._master, False)
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, bytes.fromhex(winsize.decode()))
        modes = termios.tcgetattr(self._slave)
        modes[0] |= _IUTF8
        termios.tcsetattr(self._slave, termios.TCSANOW, modes)

    def __enter__(self) -> list[Action]:
        """The leader of a new session gets the first terminal that it opens as its controlling one."""
        opening = (os.POSIX_SPAWN_OPEN, 0, os.ttyname(self._slave), os.O_RDWR, 0)
        return [opening, (os.POSIX_SPAWN_DUP2, 0, 1), (os.POSIX_SPAWN_DUP2, 0, 2)]

    def __exit__(self, *error: object) -> None:
        try:
            send(self._link, b"terminal", [self._master, self._slave])  # any sooner, and Ctrl-C could find nobody
        except OSError:  # the host has gone, and its closed link is about to end the run
            pass
        finally:
            os.close(self._slave)
