"""One spelling for each host, so that no other spelling slips past a rule. Bad input is `ValueError`."""

import re
from ipaddress import IPv4Address, IPv6Address
from typing import NamedTuple

Address = IPv4Address | IPv6Address
Host = str | Address
DEFAULT_PORTS = {"http": 80, "https": 443}

_NAME = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
_NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")
_AUTHORITY = re.compile(r"(\[[^\]]*\]|[^:]*)(?::([0-9]{1,5}))?")
_URL = re.compile(r"(https?)://([^/?#]*)([^#]*)(?:#.*)?", re.IGNORECASE | re.ASCII)
_TWO_READINGS = re.compile("[\u00df\u1e9e\u03c2\u200c\u200d]")  # the two IDNA standards make different hosts of these


class Target(NamedTuple):
    host: Host
    port: int

    def __str__(self) -> str:
        return f"{spelled(self.host)}:{self.port}"


class Url(NamedTuple):
    scheme: str
    target: Target
    path: str  # with the query

    @property
    def authority(self) -> str:
        return spelled(self.target.host) if self.target.port == DEFAULT_PORTS[self.scheme] else str(self.target)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}{self.path}"


def spelled(host: Host) -> str:
    return f"[{host}]" if isinstance(host, IPv6Address) else str(host)


def parse_host(text: str) -> Host:
    """A name in lower-case ASCII with no final dot, or an address."""
    if len(text) > 1024:
        raise ValueError("the name is too long")
    if text.startswith("[") and text.endswith("]"):
        try:
            address = IPv6Address(text[1:-1])
        except ValueError:
            raise ValueError("what is in brackets is not an IPv6 address") from None
        if address.scope_id is not None:
            raise ValueError("an IPv6 address cannot have a zone")
        return address.ipv4_mapped or address
    name = _in_ascii(text).lower().removesuffix(".")
    if len(name) > 253 or not _NAME.fullmatch(name):
        raise ValueError("it is not a host name or an address")
    if not _NUMBER.fullmatch(name.rpartition(".")[2]):
        return name
    try:  # resolvers read 0x7f.1 and 2130706433 as addresses too
        return IPv4Address(name)
    except ValueError:
        raise ValueError("an IPv4 address is four decimal numbers up to 255, with no leading zeros") from None


def split_port(text: str) -> tuple[str, int | None]:
    if not (match := _AUTHORITY.fullmatch(text)):
        raise ValueError("a port is a number, and an IPv6 address goes in brackets")
    if match[2] is not None and not 0 < int(match[2]) < 65536:
        raise ValueError("a port is a number from 1 to 65535")
    return match[1], None if match[2] is None else int(match[2])


def parse_target(text: str, default_port: int | None = None) -> Target:
    host, port = split_port(text)
    if (port := port or default_port) is None:
        raise ValueError("it has no port")
    return Target(parse_host(host), port)


def parse_url(text: str) -> Url:
    if not (match := _URL.fullmatch(text)):
        raise ValueError("it is not an http:// or https:// URL")
    scheme, authority, path = match[1].lower(), match[2], match[3]
    if "@" in authority:
        raise ValueError("credentials go in the Authorization header, not in the URL")
    return Url(scheme, parse_target(authority, DEFAULT_PORTS[scheme]), path if path.startswith("/") else f"/{path}")


def _in_ascii(name: str) -> str:
    if name.isascii():
        return name
    if _TWO_READINGS.search(name):
        raise ValueError("programs disagree on how to encode this name, so write its xn-- form")
    try:
        return name.encode("idna").decode("ascii")
    except UnicodeError:
        raise ValueError("it is not a host name or an address") from None
