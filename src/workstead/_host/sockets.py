"""Named sockets between the processes that have one workspace open. Linux only, like the container."""

import os
import socket
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


class Listener:
    """Hands each connection to `serve` on a thread of its own, and closes it afterwards."""

    def __init__(self, path: Path, serve: Callable[[socket.socket], None]) -> None:
        self._path = path
        self._serve = serve
        self._socket = socket.socket(socket.AF_UNIX)
        try:
            path.unlink(missing_ok=True)
            with _address(path) as address:
                self._socket.bind(address)
            self._socket.listen(128)
            threading.Thread(target=self._accept, name=f"workstead-{path.stem}", daemon=True).start()
        except BaseException:
            self._socket.close()
            raise

    def close(self) -> None:
        with suppress(OSError):  # the next listener replaces it
            self._path.unlink()
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # ends `_accept`

    def _accept(self) -> None:
        with self._socket, suppress(OSError):
            while True:
                connection, _ = self._socket.accept()
                try:
                    threading.Thread(target=self._attend, args=(connection,), daemon=True).start()
                except RuntimeError:
                    connection.close()

    def _attend(self, connection: socket.socket) -> None:
        with connection, suppress(ConnectionError):
            self._serve(connection)


def connect(connection: socket.socket, path: Path) -> None:
    with _address(path) as address:
        connection.connect(address)


def peer_pid(connection: socket.socket) -> int:
    return int(struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0])


def peer_is_stopped(connection: socket.socket) -> bool:
    """Whether the process at the other end is suspended, as by Ctrl-Z or a debugger, and so will not answer."""
    try:
        pid = peer_pid(connection)
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[0] in (b"T", b"t")
    except OSError:
        return False


@contextmanager
def _address(path: Path) -> Iterator[str]:
    """A socket's path may have only 107 bytes, which a home's alone can pass."""
    fd = os.open(path.parent, os.O_PATH)
    try:
        yield f"/proc/self/fd/{fd}/{path.name}"
    finally:
        os.close(fd)
