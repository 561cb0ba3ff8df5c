"""Where a workspace may connect. These are pure functions: nothing here looks up a name or opens a socket."""

import re
from collections.abc import Iterable, Sequence
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import NamedTuple

from workstead._egress.addresses import Range, forms_of, is_all_internal, kind_of
from workstead._egress.hosts import DEFAULT_PORTS, Address, Host, Target, parse_host, spelled, split_port
from workstead._egress.refusal import RefusalError

_CIDR = re.compile(r"\[?([0-9a-fA-F:.]+)\]?/([0-9]{1,3})\]?(:[0-9]+)?")
_MAPPED = IPv6Network("::ffff:0:0/96")


class Rule(NamedTuple):
    hosts: str | Range  # `*`, `*.name`, a name, or addresses
    port: int | None

    @classmethod
    def parse(cls, text: str) -> "Rule":
        """Raises `ValueError`."""
        if "://" in text:
            raise ValueError("a rule names a host, with no scheme or path")
        if "/" in text:
            return cls._parse_range(text)
        host, port = split_port(text)
        if host == "*":
            return cls(host, port)
        if "*" in (rest := host.removeprefix("*.")):
            raise ValueError("a wildcard is the whole first label, as in *.example.com")
        if isinstance(parsed := parse_host(rest), str):
            return cls(parsed if rest == host else f"*.{parsed}", port)
        if rest != host:
            raise ValueError("a range of addresses is written as in 10.0.0.0/8")
        return cls(ip_network(parsed), port)

    @classmethod
    def _parse_range(cls, text: str) -> "Rule":
        if not (match := _CIDR.fullmatch(text)):
            raise ValueError("a rule has no path, and a range of addresses is written as in 10.0.0.0/8")
        addresses = ip_network(f"{match[1]}/{match[2]}")
        if isinstance(addresses, IPv6Network) and addresses.subnet_of(_MAPPED):
            addresses = IPv4Network((addresses[0].packed[12:], addresses.prefixlen - 96))
        return cls(addresses, split_port(match[3] or "")[1])

    def covers(self, target: Target) -> bool:
        return self.port in (None, target.port) and self.has_host(target.host)

    def has_host(self, host: Host) -> bool:
        if not isinstance(self.hosts, str):
            return not isinstance(host, str) and host in self.hosts
        if self.hosts.startswith("*."):
            return isinstance(host, str) and host.endswith(self.hosts[1:])
        return self.hosts in ("*", host)

    def __str__(self) -> str:
        hosts = self.hosts
        if not isinstance(hosts, str):
            hosts = spelled(hosts[0]) + ("" if hosts.num_addresses == 1 else f"/{hosts.prefixlen}")
        return hosts if self.port is None else f"{hosts}:{self.port}"


class Rules:
    def __init__(self, allow: Iterable[str] = (), deny: Iterable[str] = ()) -> None:
        self._allow = [Rule.parse(text) for text in allow]
        self._deny = [Rule.parse(text) for text in deny]

    def check(self, target: Target) -> None:
        """Raises `RefusalError`. A name that passes may be looked up, and then needs `usable`."""
        self._check_not_denied(target, target)
        if not isinstance(target.host, str):
            self._check_internal(target, target.host)
        if not any(rule.covers(target) for rule in self._allow):
            raise RefusalError(f"{target} is not among the hosts that this workspace may reach", to_allow(target))

    def usable(self, target: Target, addresses: Sequence[Address]) -> list[Address]:
        """Those of an allowed target's addresses that may be connected to. Raises `RefusalError` if none may."""
        for address in addresses:
            self._check_not_denied(target, Target(address, target.port))
        usable, refusals = [], []
        for address in addresses:
            try:
                self._check_internal(target, address)
                usable.append(address)
            except RefusalError as refusal:
                refusals.append(refusal)
        if refusals and not usable:
            raise refusals[0]
        return usable

    def names_host(self, target: Target) -> bool:
        """Whether more than `*` allows it."""
        return any(rule.hosts != "*" and rule.covers(target) for rule in self._allow)

    def names_port(self, target: Target) -> bool:
        return any(rule.port is not None and rule.covers(target) for rule in self._allow)

    def denying(self, target: Target) -> list[Rule]:
        hosts: Sequence[Host] = [target.host] if isinstance(target.host, str) else forms_of(target.host)
        return [rule for rule in self._deny if any(rule.covers(Target(host, target.port)) for host in hosts)]

    def _check_not_denied(self, asked: Target, reached: Target) -> None:
        if rules := self.denying(reached):
            how = "is" if asked == reached else "has an address that is"
            raise RefusalError(f"{asked} {how} on this workspace's deny list", f"The rule is {str(rules[0])!r}.")

    def _check_internal(self, target: Target, address: Address) -> None:
        if (kind := kind_of(address)) is None:
            return
        reached = Target(address, target.port)
        # Clouds hand out credentials at link-local addresses, and whoever allows a whole range is not thinking of that.
        range_will_do = kind not in ("metadata", "link-local")
        for rule in self._allow:
            if isinstance(rule.hosts, str) or not rule.covers(reached):
                continue
            if rule.hosts.num_addresses == 1 or (range_will_do and is_all_internal(rule.hosts)):
                return
        how = "is" if target == reached else "resolves to"
        raise RefusalError(f"{target} {how} a {kind} address that no rule allows by number", to_allow(reached))


def to_allow(target: Target) -> str:
    rule = target.host if isinstance(target.host, str) and target.port in DEFAULT_PORTS.values() else str(target)
    return f"To allow it, add {rule!r} to ws.egress.set(allow=[...]), or to `workstead egress NAME --allow`."
