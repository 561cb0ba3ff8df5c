"""What every node's server is started with."""

import ipaddress
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from workstead._errors import InvalidArgumentError
from workstead._server.settings import Settings

_PORTS = ("port", "preview_port", "peer_port")
_PORTS_APART = 10  # and not 1, since a server's own ports are often neighbours


@dataclass(frozen=True)
class Plan:
    flags: dict[str, Any]  # those of `workstead serve` that were given
    home: str | None
    # Not a `runtime_env`, which Ray puts in workers' command lines, its logs and its dashboard.
    variables: dict[str, str] = field(repr=False)

    @classmethod
    def of(cls, flags: dict[str, Any], home: str | None, environment: Mapping[str, str]) -> "Plan":
        if "bucket" not in flags:
            raise InvalidArgumentError("Give --bucket s3://BUCKET/PREFIX, along with every other flag of the fleet.")
        if home is not None and not home.startswith(("/", "~")):
            raise InvalidArgumentError("--home is a folder on each node, so give an absolute path.")
        if not environment.get("WORKSTEAD_TOKEN", "").strip():  # or a server would make one, and put it in its log
            raise InvalidArgumentError(
                "Set $WORKSTEAD_TOKEN to the fleet's admin token, such as one from `openssl rand -hex 24`."
            )
        names = [name for name in environment if name == "WORKSTEAD_TOKEN" or name.startswith("AWS_")]
        return cls(flags, home, {name: environment[name] for name in names})

    def setting(self, name: str) -> Any:
        return self.flags[name] if name in self.flags else getattr(Settings, name)

    def arguments(self, address: str, place: int) -> list[str]:
        """For the Ray node at `address`, which shares its machine with `place` earlier ones."""
        flags = {"host": address} | self.flags
        with suppress(ValueError):
            if ipaddress.ip_address(flags["host"]).is_unspecified:
                flags["advertise"] = address
        flags |= {name: port + place * _PORTS_APART for name in _PORTS if (port := self.setting(name))}
        return [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str]:
        kept = {name: value for name, value in inherited.items() if not name.startswith("RAY_")}  # its token too
        if "AWS_ACCESS_KEY_ID" in self.variables:
            kept.pop("AWS_SESSION_TOKEN", None)  # it belongs to the node's own key
        return kept | self.variables
