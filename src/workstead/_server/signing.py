"""Signatures for links and previews, and the URLs of published files."""

import base64
import hmac
import re
from contextvars import ContextVar
from urllib.parse import quote

from workstead._home.links import Links
from workstead._home.publishing import Copy

# The scheme and Host of the request in hand, on a server with no --url. Its own address may be 0.0.0.0.
reached_at = ContextVar("reached_at", default="")

_ORIGIN = re.compile(r"https?://[\w.:\[\]-]{1,260}", re.ASCII)


def signature(key: bytes, *parts: object) -> str:
    """In lower-case letters and digits, so that it can be part of a host's name too."""
    message = "\0".join(map(str, parts)).encode(errors="surrogatepass")
    return base64.b32encode(hmac.digest(key, message, "sha256")[:20]).decode().lower()


def is_signed(given: str, key: bytes, *parts: object) -> bool:
    return given.isascii() and hmac.compare_digest(given, signature(key, *parts))


class ServedHere:
    """An `Outlet`: the copy stays in the home, and this server answers for it."""

    def __init__(self, url: str) -> None:
        self._url = url

    def entry_for(self, digest: str) -> str:
        return digest

    def hand_out(self, links: Links, copy: Copy, keep_until: float) -> str:
        signed = signature(links.key(), copy.digest, copy.filename, copy.until)
        links.keep(copy.draft, copy.digest, keep_until)
        # The signature is in the query, which logs leave out.
        path = f"/links/{links.name}/{copy.digest}/{quote(copy.filename, safe='')}"
        origin = reached_at.get() if _ORIGIN.fullmatch(reached_at.get()) else self._url
        return f"{origin}{path}?expires={copy.until}&signature={signed}"
