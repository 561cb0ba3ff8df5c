"""`workstead.Mount`, and the part of it that may be stored."""

import os
import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from workstead._errors import InvalidArgumentError
from workstead._fs.mounts.urls import absolute, public_options, without_secrets
from workstead._fs.paths import DURABLE_TREES, WORKSPACE, AnyPath, is_within, to_bytes, to_text


@dataclass(frozen=True)
class Mount:
    """A folder at an fsspec URL, shown read-only; or, with `copy`, imported once as ordinary files.

        Mount("s3://datasets/2026", options={"endpoint_url": "https://s3.example.com"})

    `options` go to fsspec. Those that look like credentials are never stored, so pass them on each `open`, or
    leave them to the environment. The source is listed or copied once; a new `version` has that done again.
    """

    url: str | os.PathLike[str]
    options: Mapping[str, Any] = field(default_factory=dict)
    copy: bool = False
    version: str = ""

    def __repr__(self) -> str:
        return f"Mount({without_secrets(str(self.url))!r}, copy={self.copy}, version={self.version!r})"

    def _stored(self) -> dict[str, Any]:
        url = without_secrets(os.fspath(self.url))
        return {"url": url, "options": public_options(self.options), "copy": self.copy, "version": str(self.version)}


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
        if not isinstance(mount.options, Mapping):
            raise InvalidArgumentError(f"The options of the mount at {to_text(path)} must be a dictionary.")
        for other, its in found.items():
            if (is_within(path, other) and not its.copy) or (is_within(other, path) and not mount.copy):
                raise InvalidArgumentError(f"The mounts at {to_text(other)} and {to_text(path)} overlap. Move one.")
        found[path] = replace(mount, url=absolute(url))
    return found


def _point(given: AnyPath, is_copy: bool) -> bytes:
    path = posixpath.normpath(posixpath.join(WORKSPACE, to_bytes(given)))
    if not any(is_within(path, tree) for tree in DURABLE_TREES) or (path in DURABLE_TREES and not is_copy):
        raise InvalidArgumentError(f"{to_text(path)} cannot be a mount. Use a folder inside /workspace or /home/agent.")
    return path
