"""A workspace's way out. Until a run uses it, it has no thread and has imported nothing slow."""

import socket
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from workstead._audit.recorder import Recorder
from workstead._egress.environment import WHEN_INSPECTING
from workstead._policy.gate import Gate
from workstead._store import Store

if TYPE_CHECKING:
    from workstead._egress.proxy import Proxy

REFUSAL_HEADER = "Workstead-Refusal"  # on the proxy's own answers only: `denied`, `unresolved`, `unreachable` or `tls`
REASON_HEADER = "Workstead-Reason"  # beside it, in ASCII, since an answer to HEAD has no body to say why
RULES_SETTING = "egress"
SECRETS_SETTING = "secrets"

_MOST_NOTICES = 20


class Passage:
    """One run's way out."""

    def __init__(self, network: "Network", run: str | None, notice: Callable[[str], None]) -> None:
        self.run = run
        self._network = network
        self._notice: Callable[[str], None] | None = notice
        self._told: set[str] = set()
        self._lock = threading.Lock()

    def connect(self, connect_seconds: float | None = None) -> socket.socket:
        """A connection to the proxy, for an isolate. It takes `GET https://host/path HTTP/1.1` too, with no CONNECT.

        `connect_seconds` is the most that the proxy spends on connecting to each server.
        """
        ours, theirs = socket.socketpair()
        self.serve(ours, connect_seconds)
        return theirs

    def serve(self, connection: socket.socket, connect_seconds: float | None = None) -> None:
        """Give the proxy a connection that a program has made to it. Returns at once."""
        self._network.proxy().serve(connection, self, connect_seconds)

    def tell(self, text: str) -> None:
        with self._lock:
            if self._notice is None or text in self._told or len(self._told) > _MOST_NOTICES:
                return
            self._told.add(text)
            self._notice(text if len(self._told) <= _MOST_NOTICES else "More requests were refused. See ws.audit.")

    def outlive_run(self) -> None:
        """The run's result is final, though processes that it left behind may go on using this."""
        with self._lock:
            self._notice = None


class Network:
    def __init__(self, store: Store, home: Path, recorder: Recorder, gate: Gate) -> None:
        self.store = store
        self.home = home
        self.recorder = recorder
        self.gate = gate
        self.closed = False
        self.changes = 0  # of rules and secrets through this object, which open connections heed without delay
        self._proxy: Proxy | None = None
        self._lock = threading.Lock()

    def placeholders(self) -> dict[str, str]:
        """The variables that stand for the granted secrets, and any that using them takes. Called for every run."""
        if not (grants := self.store.setting(SECRETS_SETTING)) and self.gate.function is None:
            return {}
        return WHEN_INSPECTING | {grant["name"]: grant["placeholder"] for grant in grants or () if not grant["revoked"]}

    def passage(self, run: str | None, notice: Callable[[str], None]) -> Passage:
        return Passage(self, run, notice)

    def proxy(self) -> "Proxy":
        from workstead._egress.proxy import Proxy

        with self._lock:
            self._proxy = self._proxy or Proxy(self)
            return self._proxy

    def close(self) -> None:
        with self._lock:
            self.closed = True
        if self._proxy is not None:
            self._proxy.close()
