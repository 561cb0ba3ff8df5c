"""`workstead.Mount`, and the part of it that may be stored."""

import json
import os
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from workstead._errors import InvalidArgumentError
from workstead._fs.paths import DURABLE_TREES, WORKSPACE, AnyPath, is_within, to_bytes, to_text

_SECRET_OPTION = r"(?i)key|secret|token|passw|credential|connection_string|auth|header|cookie"
_URL_SECRETS = r"(?<=://)[^/@]*:[^/@]*@|\?.*"


@dataclass(frozen=True)
class Mount:
    """A folder at an fsspec URL, shown read-only; or, with `copy`, imported once as ordinary files.

        Mount("s3://datasets/2026", options={"endpoint_url": "https://s3.example.com"})

    `options` go to fsspec. Those that look like credentials are never stored, so pass them on each `open`, or
    leave them to the environment. The source is listed or copied once; a new `version` has that done again.
    """

    url: str | os.PathLike[str]
    options: Mapping[str, Any] = field(default_factory=dict, repr=False)
    copy: bool = False
    version: str = ""

    def _stored(self) -> dict[str, Any]:
        url = without_secrets(os.fspath(self.url))
        return {"url": url, "options": _public(self.options), "copy": self.copy, "version": str(self.version)}


def without_secrets(url: str) -> str:
    return url if url.startswith("file://") else re.sub(_URL_SECRETS, "", url)


def checked(mounts: Mapping[Any, "Mount | str | os.PathLike[str]"]) -> dict[bytes, Mount]:
    """By absolute path, each with a URL that means the same from any working directory."""
    if not isinstance(mounts, Mapping):
        raise InvalidArgumentError("mounts maps paths to URLs, as in {'/workspace/data': 's3://bucket/folder'}.")
    found: dict[bytes, Mount] = {}
    for given, value in mounts.items():
        mount = value if isinstance(value, Mount) else Mount(value)
        path = _point(given, mount.copy)
        if not isinstance(mount.url, str | os.PathLike) or not (url := os.fspath(mount.url)):
            raise InvalidArgumentError(f"The mount at {to_text(path)} needs an fsspec URL or a folder.")
        if "://" not in url or url.startswith("file://"):
            url = f"file://{os.path.abspath(os.path.expanduser(url.removeprefix('file://')))}"
        for other, its in found.items():
            if (is_within(path, other) and not its.copy) or (is_within(other, path) and not mount.copy):
                raise InvalidArgumentError(f"The mounts at {to_text(other)} and {to_text(path)} overlap. Move one.")
        found[path] = replace(mount, url=url)
    return found


def _point(given: AnyPath, is_copy: bool) -> bytes:
    path = posixpath.normpath(posixpath.join(WORKSPACE, to_bytes(given)))
    if not any(is_within(path, tree) for tree in DURABLE_TREES) or (path in DURABLE_TREES and not is_copy):
        raise InvalidArgumentError(f"{to_text(path)} cannot be a mount. Use a folder inside /workspace or /home/agent.")
    return path


def _public(options: Mapping[str, Any]) -> dict[str, Any]:
    public = {}
    for name, value in options.items():
        if not re.search(_SECRET_OPTION, name):
            try:
                public[name] = _public(value) if isinstance(value, Mapping) else json.loads(json.dumps(value))
            except TypeError:
                continue  # a Python object, such as a client
    return public
