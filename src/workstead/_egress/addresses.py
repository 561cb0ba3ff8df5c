"""Which addresses belong to the public internet. The standard library's answer varies with its version."""

from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_network
from typing import Literal

from workstead._egress.hosts import Address

Range = IPv4Network | IPv6Network
Kind = Literal["metadata", "loopback", "private", "link-local", "multicast", "reserved"]

# The first that holds an address names it.
_LISTED: dict[Kind, str] = {
    "metadata": (
        "169.254.169.254 169.254.170.2 169.254.170.23 100.100.100.200 168.63.129.16 192.0.0.192 "
        "fd00:ec2::/32 fd20:ce::254"
    ),
    "loopback": "127.0.0.0/8 ::1",
    "private": "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10 fc00::/7",
    "link-local": "169.254.0.0/16 fe80::/10",
    "multicast": "224.0.0.0/4 ff00::/8",
    "reserved": (
        "0.0.0.0/8 192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 240.0.0.0/4 "
        "2001::/23 2001:db8::/32 3fff::/20"
    ),
}
_RANGES = [(ip_network(text), kind) for kind, listed in _LISTED.items() for text in listed.split()]
_GLOBAL_IPV6 = IPv6Network("2000::/3")
_ENDING_IN_IPV4 = [IPv6Network(text) for text in ("64:ff9b::/96", "::ffff:0:0/96")]


def forms_of(address: Address) -> list[Address]:
    """The address, and the IPv4 address that it leads to if it is IPv4-mapped, NAT64 or 6to4."""
    if isinstance(address, IPv6Address):
        if any(address in prefix for prefix in _ENDING_IN_IPV4):
            return [address, IPv4Address(address.packed[12:])]
        if address.sixtofour is not None:
            return [address, address.sixtofour]
    return [address]


def kind_of(address: Address) -> Kind | None:
    """None for a public address."""
    address = forms_of(address)[-1]
    for listed, kind in _RANGES:
        if address in listed:
            return kind
    return "reserved" if isinstance(address, IPv6Address) and address not in _GLOBAL_IPV6 else None


def is_all_internal(addresses: Range) -> bool:
    """Whether a range lies within one that is not public, so that whoever wrote it meant such addresses."""
    return any(addresses[0] in listed and addresses[-1] in listed for listed, _ in _RANGES)
