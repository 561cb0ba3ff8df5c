"""Messages between the host and a worker: tuples of plain values, over a pair of pipes."""

import marshal
import os

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    from typing import Any

_LARGEST_MESSAGE = 1 << 30


class Channel:
    def __init__(self, incoming: int, outgoing: int) -> None:
        self._incoming = open(incoming, "rb", buffering=1 << 16)  # noqa: SIM115
        self._outgoing = outgoing

    def send(self, *message: "Any") -> None:
        body = marshal.dumps(message)
        data = memoryview(len(body).to_bytes(4) + body)
        while data:
            data = data[os.write(self._outgoing, data) :]

    def receive(self) -> "tuple[Any, ...]":
        """Raises EOFError once the other side has gone."""
        size = int.from_bytes(self._incoming.read(4))
        if size > _LARGEST_MESSAGE:
            raise EOFError
        message: tuple[Any, ...] = marshal.loads(self._incoming.read(size))
        return message

    def close(self) -> None:
        if not self._incoming.closed:
            self._incoming.close()
            os.close(self._outgoing)
