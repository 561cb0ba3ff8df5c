"""A workspace's way out."""

import socket
from collections.abc import Callable
from pathlib import Path

from workstead._audit.recorder import Recorder
from workstead._policy.gate import Gate
from workstead._store import Store

REFUSAL_HEADER = "Workstead-Refusal"  # on the proxy's own answers only: `denied`, `unresolved`, `unreachable` or `tls`


class Passage:
    """One run's way out."""

    def connect(self) -> socket.socket:
        """A connection to the proxy, for an isolate. It takes `GET https://host/path HTTP/1.1` too, with no CONNECT."""
        raise NotImplementedError


class Network:
    def __init__(self, store: Store, home: Path, recorder: Recorder, gate: Gate) -> None:
        pass

    def placeholders(self) -> dict[str, str]:
        """The variables that stand for the granted secrets. Called for every run."""
        return {}

    def passage(self, run: str | None, notice: Callable[[str], None]) -> Passage:
        return Passage()

    def close(self) -> None:
        pass
