"""A node's cache: a folder inside the home that it was given, whose own things it leaves alone."""

import os
from pathlib import Path

from workstead._errors import BusyError
from workstead._host.directory import make_private
from workstead._host.locks import FileLock
from workstead._images import Images

# These may be behind the bucket, or torn, since they are not synced. Layers and spares are known by their digests.
_UNTRUSTED = ("workspaces", "audit", "links", "sandboxes", "artifacts")


def take_premises(home: Path, fleet: str) -> tuple[Path, FileLock]:
    """Keep the lock for as long as the node runs. What was there is moved to `work/`, to be cleared from there."""
    make_private((path := home / "fleets" / fleet) / "work")
    if not (lock := FileLock(path / "node.lock")).acquire(wait=False):
        raise BusyError(f"Another node of this fleet is using the home {home}. Give each its own --home.")
    for folder in _UNTRUSTED:
        if (path / folder).exists():
            (path / folder).rename(path / "work" / os.urandom(8).hex())
    make_private(path / "artifacts")
    make_private(images := Images(home).path)
    if not (link := Images(path).path).is_symlink():  # so that `workstead image` on this machine provides for the node
        link.symlink_to(os.path.relpath(images, path))
    return path, lock
