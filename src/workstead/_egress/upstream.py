"""Another proxy, which all of a workspace's connections go through."""

import base64
import os
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from workstead._egress.hosts import parse_url
from workstead._egress.refusal import RefusalError

_logins: dict[str, bytes] = {}  # this process's memory is the only place that they are kept


class Upstream(NamedTuple):
    url: str  # with no credentials
    login: str | None  # a key to them

    @classmethod
    def parse(cls, text: str) -> "Upstream":
        """Raises `ValueError`, which does not quote the text."""
        scheme, _, rest = text.partition("://")
        if scheme.lower() != "http":
            raise ValueError("it must begin with http://")
        credentials, _, rest = rest.rpartition("@")
        if (url := parse_url(f"http://{rest}")).path != "/":
            raise ValueError("it cannot have a path")
        if not credentials:
            return cls(f"http://{url.target}", None)
        user, _, password = credentials.partition(":")
        _logins[login := os.urandom(12).hex()] = unquote_to_bytes(f"{user}:{password}")
        return cls(f"http://{url.target}", login)

    def headers(self) -> list[tuple[bytes, bytes]]:
        if self.login is None:
            return []
        if self.login not in _logins:
            raise RefusalError(
                "the upstream proxy's credentials are gone: they are kept only in the process that set them",
                "Call ws.egress.set(upstream=...) again in this process.",
                "unreachable",
            )
        return [(b"Proxy-Authorization", b"Basic " + base64.b64encode(_logins[self.login]))]
