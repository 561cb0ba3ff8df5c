"""E2B's network settings as egress rules.

There the network is open, and an allowed entry wins over a denied one. Here it is closed, and deny wins.
"""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from workstead._egress.rules import Rule
from workstead._errors import InvalidArgumentError
from workstead._server.e2b.failures import unsupported
from workstead._server.e2b.protocol import Message
from workstead._server.guards import check_egress
from workstead._server.hosted import Hosted
from workstead._server.tokens import require
from workstead._wire.tokens import Token

_EVERYTHING = ("0.0.0.0/0", "::/0")
_LACKING = {
    "rules": ("network rules that transform requests", "Grant a secret with ws.secrets.grant."),
    "egress_proxy": ("a SOCKS egress proxy", "Set an HTTP one with ws.egress.set(upstream=...)."),
    "dns_servers": ("DNS servers", "The proxy looks names up itself."),
    "mask_request_host": ("maskRequestHost", "Ports are reached with ws.expose."),
    "https_ports": ("httpsPorts", "Ports are reached with ws.expose."),
}


class Network(Message):
    allow_out: list[str] | None = None
    deny_out: list[str] | None = None
    # Older SDKs send true unless they are told otherwise, so true opens nothing.
    allow_internet_access: bool | None = Field(default=None, alias="allow_internet_access")
    allow_public_traffic: bool | None = None  # no port is public until it is exposed
    expose_localhost_ports: bool | None = None
    rules: Any = None
    egress_proxy: Any = None
    dns_servers: Any = None
    mask_request_host: Any = None
    https_ports: Any = None

    @property
    def asked(self) -> dict[str, Any]:
        return self.model_dump(
            by_alias=True, exclude_none=True, include={"allow_out", "deny_out", "allow_public_traffic"}
        )

    def check(self, token: Token) -> None:
        for field, (what, remedy) in _LACKING.items():
            if getattr(self, field):
                raise unsupported(what, remedy)
        if self.allow_out:
            require(token, "admin")
        for entry in (*(self.allow_out or ()), *(self.deny_out or ())):
            try:
                Rule.parse(entry)
            except ValueError as error:
                raise InvalidArgumentError(f"{entry!r:.100} is not a host, an address or a range: {error}") from None

    def apply(self, token: Token, ws: Hosted, template: Mapping[str, list[str]]) -> None:
        """The template's denials always stand, and its allowances unless everything is denied."""
        denied = [each for each in self.deny_out or () if each not in _EVERYTHING]
        denies_all = self.allow_internet_access is False or len(denied) < len(self.deny_out or ())
        allowed = ["*" if each in _EVERYTHING else each for each in self.allow_out or ()]
        inherited = [] if denies_all else template["allow"]
        if not inherited and "*" not in allowed:  # all that is open is then listed, and so wins
            denied = []
        allow, deny = list(dict.fromkeys([*inherited, *allowed])), list(dict.fromkeys([*template["deny"], *denied]))
        if (tuple(allow), tuple(deny)) != ((before := ws.egress.get()).allow, before.deny):
            check_egress(token, ws, {"allow": set(allowed).difference(template["allow"])})
            ws.egress.set(allow=allow, deny=deny)
