"""Keep transfers and mounts away from the home's storage.

It holds other workspaces' files, and closing any descriptor on a live database drops SQLite's locks.
"""

import os
import warnings
from contextlib import suppress
from pathlib import Path

from workstead._errors import InvalidArgumentError

_STORAGE = ("workspaces", "layers", "templates", "work", "audit", "ca", "artifacts")


class HomeGuard:
    """Knows the home by inode, so that no other route to it (a link, a bind mount) gets past."""

    def __init__(self, workspace_folder: Path) -> None:
        self.home = workspace_folder.parents[2]
        self._storage = [self.home / name for name in _STORAGE]
        self._inodes = set()
        for path in (self.home, *self._storage, *workspace_folder.glob("*.db*")):
            with suppress(FileNotFoundError):
                status = path.stat()
                self._inodes.add((status.st_dev, status.st_ino))

    def covers(self, status: os.stat_result) -> bool:
        return (status.st_dev, status.st_ino) in self._inodes

    def leaves_out(self, path: str | bytes, status: os.stat_result) -> bool:
        if covered := self.covers(status):
            warnings.warn(f"{os.fsdecode(path)} is Workstead's own storage, and was left out.", stacklevel=3)
        return covered

    def require_outside(self, path: str | bytes, called: str | None = None) -> None:
        if any(map(Path(os.fsdecode(os.path.realpath(path))).is_relative_to, self._storage)):
            raise self.refusal(called or path)

    def refusal(self, path: str | bytes) -> InvalidArgumentError:
        return InvalidArgumentError(f"{os.fsdecode(path)} is part of Workstead's own storage. Choose another path.")
