"""The network of processes that outlive their run. The supervisor goes on sending their connections over its link."""

import array
import socket
import threading
from contextlib import suppress

from workstead._egress.network import Passage

CONNECTION = b"connection"
RELAY = b"relay"  # the same, from a container that no descriptor can leave
_MOST_KEPT = 256  # each costs the host a thread and a descriptor


def receive(link: socket.socket) -> tuple[bytes, list[int]]:
    """The supervisor's next message, and the descriptors that came with it."""
    try:
        # Not `recv_fds`, which does not pass on its flags.
        message, ancillary, _, _ = link.recvmsg(64, socket.CMSG_SPACE(2 * 4), socket.MSG_CMSG_CLOEXEC)
    except ConnectionError:
        return b"", []
    if message == RELAY:
        return CONNECTION, _send_relay(link)
    return message, [fd for _, _, data in ancillary for fd in array.array("i", data)]


def _send_relay(link: socket.socket) -> list[int]:
    """The supervisor copies between the connection and the socket that it is sent. Returns the other end."""
    try:
        ours, theirs = socket.socketpair()
    except OSError:  # out of descriptors. It must still be answered, or later answers would go to the wrong ones
        with suppress(OSError):
            link.send(RELAY, socket.MSG_NOSIGNAL)
        return []
    with ours, theirs, suppress(OSError):
        socket.send_fds(link, [RELAY], [theirs.fileno()])
        return [ours.detach()]
    return []


class Outlets:
    """A thread for each run that has processes left, until the supervisor sees the last of them end."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._links: dict[socket.socket, None] = {}  # oldest first

    def keep(self, link: socket.socket, passage: Passage) -> None:
        with self._lock:
            try:
                threading.Thread(
                    target=self._attend, args=(link, passage), name="workstead-outlet", daemon=True
                ).start()
            except RuntimeError:  # out of threads
                link.close()
                return
            self._links[link] = None
            if len(self._links) > _MOST_KEPT:
                self._drop(next(iter(self._links)))

    def signal(self, link: socket.socket, number: int) -> None:
        """To the processes that are left of the run whose link this is, if any are."""
        with self._lock, suppress(OSError):
            if link in self._links:
                link.send(b"%d" % -number, socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL)

    def close(self) -> None:
        with self._lock:
            for link in list(self._links):
                self._drop(link)

    def _drop(self, link: socket.socket) -> None:
        del self._links[link]
        with suppress(OSError):
            link.shutdown(socket.SHUT_RDWR)

    def _attend(self, link: socket.socket, passage: Passage) -> None:
        try:
            while (received := receive(link))[0]:
                for fd in received[1]:
                    passage.serve(socket.socket(fileno=fd))
        finally:
            with self._lock:
                self._links.pop(link, None)
                link.close()
