"""Keep transfers away from live databases: closing any descriptor on one drops SQLite's locks."""

import os
from contextlib import suppress
from pathlib import Path

from workstead._errors import InvalidArgumentError
from workstead._fs.scratch import Scratch


class HomeGuard:
    """Knows the home by inode, so that no other route to it (a link, a bind mount) gets past."""

    def __init__(self, scratch: Scratch) -> None:
        self._workspaces = scratch.folder.parents[1]
        self._inodes = set()
        for path in (self._workspaces.parent, self._workspaces, *scratch.folder.glob("*.db*")):
            with suppress(FileNotFoundError):
                status = path.stat()
                self._inodes.add((status.st_dev, status.st_ino))

    def covers(self, status: os.stat_result) -> bool:
        return (status.st_dev, status.st_ino) in self._inodes

    def require_outside(self, path: bytes) -> None:
        if Path(os.fsdecode(os.path.realpath(path))).is_relative_to(self._workspaces):
            raise self.refusal(path)

    def refusal(self, path: bytes) -> InvalidArgumentError:
        return InvalidArgumentError(f"{os.fsdecode(path)} is part of Workstead's own storage. Choose another path.")
