"""fsspec URLs and options: where they lead on this machine, and what in them must never be stored or shown."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

_LOCAL = r"(?:file|local)://"
_SECRET_OPTION = r"(?i)key|secret|token|pass|pwd|credential|connection_string|auth|header|cookie"
# A user with a password; on the web also a user alone, which is how tokens are sent; and a query.
_URL_SECRETS = r"(?<=://)[^/@]*:[^/]*@|(?:(?<=http://)|(?<=https://))[^/]*@|\?[^\s/=]*=\S*"
_SHORTEST_SECRET = 4


def local_path(url: str) -> str | None:
    """The absolute path, if this is a plain path or a `file://` URL."""
    if prefix := re.match(_LOCAL, url):
        url = url[prefix.end() :]
    elif "://" in url:
        return None
    return os.path.abspath(os.path.expanduser(url))


def underlying_path(url: str) -> str | None:
    """The file on this machine that a chain such as `zip://::data.zip` reads."""
    return local_path(url.rpartition("::")[2]) if "::" in url else None


def absolute(url: str) -> str:
    """A URL that means the same from any working directory."""
    if path := local_path(url):
        return f"file://{path}"
    if path := underlying_path(url):
        return f"{url.rpartition('::')[0]}::file://{path}"
    return url


def without_secrets(text: str) -> str:
    return text if re.match(_LOCAL, text) else re.sub(_URL_SECRETS, "", text)


def public_options(options: Mapping[str, Any]) -> dict[str, Any]:
    public = {}
    for name, value in options.items():
        if isinstance(name, str) and not re.search(_SECRET_OPTION, name):
            with suppress(TypeError):  # a Python object, such as a client
                public[name] = _public(value)
    return public


def redacted(message: str, options: Mapping[str, Any]) -> str:
    """Libraries and servers quote what they were given in their errors."""
    for secret in sorted(_secrets(options), key=len, reverse=True):
        message = message.replace(secret, "***").replace(repr(secret)[1:-1], "***")
    return without_secrets(message)


def _public(value: Any) -> Any:
    if isinstance(value, Mapping):
        return public_options(value)
    if isinstance(value, list | tuple):
        return [*map(_public, value)]
    return without_secrets(value) if isinstance(value, str) else json.loads(json.dumps(value))


def _secrets(value: Any, is_secret: bool = False) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield from _secrets(inner, is_secret or bool(re.search(_SECRET_OPTION, str(name))))
    elif is_secret and isinstance(value, str) and len(value) >= _SHORTEST_SECRET:
        yield value
