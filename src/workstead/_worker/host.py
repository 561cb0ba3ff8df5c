"""The worker's line to the host, which any of the engine's threads may use."""

import _thread
import os

from workstead._worker.channel import Channel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Host:
    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self._lock = _thread.allocate_lock()

    def call(self, *request: object) -> "Any":
        """Ask the host, and wait. Its file errors are raised here."""
        with self._lock:
            self.channel.send(*request)
            code, answer = self.channel.receive()
        if code:
            raise OSError(code, answer or os.strerror(code))
        return answer

    def tell(self, *message: object) -> None:
        with self._lock:
            self.channel.send(*message)
