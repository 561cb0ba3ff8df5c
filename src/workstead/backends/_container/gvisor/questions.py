"""Ask the supervisor for what the host cannot see or do through gVisor. It answers on a socket sent along."""

import socket
from array import array

_SECONDS = 5.0


def open_question(control: socket.socket, question: bytes) -> socket.socket:
    ours, theirs = socket.socketpair()
    with theirs:
        try:
            rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array("i", [theirs.fileno()]))]
            control.sendmsg([question], rights, socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL)
        except OSError:
            ours.close()
            raise
    ours.settimeout(_SECONDS)
    return ours


def ask(control: socket.socket, question: bytes) -> int:
    """The answer is a count of processes. It is 0 if the container has ended, or is too busy to say."""
    try:
        with open_question(control, question) as stream:
            return int(stream.recv(16))
    except (OSError, ValueError):
        return 0
