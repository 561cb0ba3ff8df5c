"""The agent's way to remotes: the workspace's proxy, which applies the rules, puts secrets in and keeps the record."""

import socket
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from workstead._audit.recorder import Outcome
from workstead._git.call import Call

if TYPE_CHECKING:
    from workstead._git.transport import Credentials


class ThroughProxy:
    """A `Network`. The agent's credentials are its own to keep, and a secret's is only a placeholder."""

    credentials_hint = "Put them in the URL, as https://user:$TOKEN@host/path, or in -c http.extraHeader=..."

    def __init__(
        self, connect: Callable[[], socket.socket], largest_pack: int | None, auth: "Credentials" = None
    ) -> None:
        self._connect = connect
        self._largest_pack = largest_pack
        self._auth = auth

    def admit(self, url: str, remote: str | None) -> str:
        return url

    def client(self, call: Call, url: str, credentials: "Credentials") -> Any:
        from workstead._git.proxy_client import ProxyClient

        return ProxyClient(call, url, self._auth or credentials, self._connect, self._largest_pack)

    def vet(self, call: Call, pack: str) -> None:
        from workstead._git.storage.vetting import require_modest

        require_modest(pack, call.check_alive)

    def record(self, url: str, outcome: Outcome) -> None:
        """The proxy has done so."""

    def remember(self) -> None:
        """Nothing was learnt."""
