"""The isolate's Node and web library. Its JavaScript files are evaluated in order of name.

`FUNCTIONS` is what they ask of the worker's own Python, through `internal.local`.
"""

import os
from collections.abc import Callable
from contextlib import suppress

_URL_PARTS = (
    "href",
    "origin",
    "protocol",
    "username",
    "password",
    "host",
    "hostname",
    "port",
    "pathname",
    "search",
    "hash",
)


def _parse_url(text: str, base: str | None, part: str | None = None, value: str = "") -> dict[str, str] | None:
    """A URL's parts, after setting one if asked. As the standard says, a value that does not fit is ignored."""
    import ada_url

    try:
        url = ada_url.URL(text, base)
    except ValueError:
        return None
    if part is not None:
        with suppress(ValueError):
            setattr(url, part, value)
    return {name: getattr(url, name) for name in _URL_PARTS}


def _decode(data: bytes, codec: str, is_fatal: bool, is_final: bool) -> tuple[str, int] | None:
    """The text, and how many bytes at the end wait for more. None if they are not valid and that is fatal."""
    import codecs

    decoder = codecs.getincrementaldecoder(codec)("strict" if is_fatal else "replace")
    try:
        return decoder.decode(data, is_final), len(decoder.getstate()[0])
    except UnicodeError:
        return None


def _digest(algorithm: str, data: bytes, key: bytes | None) -> bytes:
    import hashlib
    import hmac

    return hashlib.new(algorithm, data).digest() if key is None else hmac.digest(key, data, algorithm)


FUNCTIONS: dict[str, Callable[..., object]] = {
    "decode": _decode,
    "digest": _digest,
    "encode": lambda text, codec: text.encode(codec, "surrogatepass"),
    "random": os.urandom,
    "url": _parse_url,
}
