"""Ask whichever process owns the directory to bring it and the database together, while it has live processes."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from workstead._fs.ledger import Errand

if TYPE_CHECKING:
    from workstead._host.sockets import Listener

_SOCKET = "bell.sock"


def answer(folder: Path, run_errand: Callable[[Errand], None]) -> "Listener":
    import socket

    from workstead._host.sockets import Listener

    def serve(connection: socket.socket) -> None:
        with suppress(ValueError):
            run_errand(Errand(connection.recv(1)))

    return Listener(folder / _SOCKET, serve)


def ring(folder: Path, errand: Errand) -> None:
    """Returns when it is done, or when there is nobody to do it."""
    import socket

    from workstead._host.sockets import connect, peer_is_stopped

    with socket.socket(socket.AF_UNIX) as connection, suppress(OSError):
        connection.settimeout(0.1)
        connect(connection, folder / _SOCKET)
        connection.send(errand.value)
        while not peer_is_stopped(connection):
            with suppress(TimeoutError):
                connection.recv(1)
                return
