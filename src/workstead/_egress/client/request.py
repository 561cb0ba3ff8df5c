"""What to ask, and of whom."""

import base64
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple
from urllib.parse import quote_from_bytes, unquote_to_bytes, urljoin, urlsplit

from workstead._egress.client.failures import RequestError
from workstead._egress.hosts import DEFAULT_PORTS

Header = tuple[bytes, bytes]

_VISIBLE = bytes(range(0x21, 0x7F))


class Url(NamedTuple):
    scheme: str
    host: str  # in ASCII, and in brackets if it is an IPv6 address
    port: int
    target: str  # the path and the query, in ASCII
    credentials: bytes | None = None  # user:password

    @classmethod
    def parse(cls, text: str) -> "Url":
        try:
            if re.search(r"[\x00-\x20\x7f]", text):
                raise ValueError("it has a space or a control character")
            parts = urlsplit(text)
            if parts.scheme not in DEFAULT_PORTS:
                raise RequestError(
                    "scheme", f"Protocol {parts.scheme[:20]!r} is not supported: only http and https are"
                )
            host, port = _ascii_host(parts.hostname or ""), parts.port
        except ValueError as error:
            raise RequestError("url", f"The URL is malformed: {error}") from None
        query = f"?{parts.query}" if "?" in text.partition("#")[0] else ""
        credentials = None
        if parts.username or parts.password:
            credentials = unquote_to_bytes(_encoded(f"{parts.username}:{parts.password or ''}"))
        target = quote_from_bytes(_encoded(_without_dots(parts.path) + query), _VISIBLE)
        return cls(parts.scheme, host, DEFAULT_PORTS[parts.scheme] if port is None else port, target, credentials)

    def join(self, reference: bytes) -> str:
        """Where a `Location` header points."""
        try:
            return urljoin(str(self), quote_from_bytes(reference, _VISIBLE))
        except ValueError as error:
            raise RequestError("url", f"The redirect's URL is malformed: {error}") from None

    @property
    def origin(self) -> tuple[str, str, int]:
        return self.scheme, self.host, self.port

    @property
    def authority(self) -> str:
        return self.host if self.port == DEFAULT_PORTS[self.scheme] else f"{self.host}:{self.port}"

    def __str__(self) -> str:
        """Without its credentials."""
        return f"{self.scheme}://{self.authority}{self.target}"


class Body(NamedTuple):
    pieces: Callable[[], Iterable[bytes]]  # called again if a redirect needs it sent again
    size: int | None  # None sends it in chunks
    content_type: bytes | None = None  # unless the request has a header for that

    @classmethod
    def of(cls, data: bytes, content_type: bytes | None = None) -> "Body":
        return cls(lambda: [data], len(data), content_type)


class Request(NamedTuple):
    method: str
    url: Url
    headers: Sequence[Header] = ()
    body: Body | None = None
    verb: str | None = None  # sent in place of `method`, whatever a redirect makes of that

    def all_headers(self) -> list[Header]:
        """Its own, and those that its URL and its body call for."""
        given = {name.lower() for name, _ in self.headers}
        before, after = [(b"Host", self.url.authority.encode())], []
        if self.url.credentials is not None:
            before.append((b"Authorization", b"Basic " + base64.b64encode(self.url.credentials)))
        if (body := self.body) is not None:
            if b"transfer-encoding" not in given:
                chunked = (b"Transfer-Encoding", b"chunked")
                after.append(chunked if body.size is None else (b"Content-Length", b"%d" % body.size))
            if body.content_type:
                after.append((b"Content-Type", body.content_type))
        before, after = ([header for header in side if header[0].lower() not in given] for side in (before, after))
        return [*before, *self.headers, *after]


def _encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def _ascii_host(name: str) -> str:
    if ":" in name:
        return f"[{name}]"
    spelt = name.encode("idna")
    # Python's older IDNA maps some letters to others, which would name another host than today's clients reach.
    if not re.fullmatch(rb"[\w.-]+", spelt) or not (name.isascii() or spelt.decode("idna") == name):
        raise ValueError("it names no valid host")
    return spelt.decode()


def _without_dots(path: str) -> str:
    names = path.split("/")[1:]
    kept: list[str] = []
    for name in names:
        if name == "..":
            del kept[-1:]
        elif name != ".":
            kept.append(name)
    return "/" + "/".join([*kept, ""] if names[-1:] in (["."], [".."]) else kept)
