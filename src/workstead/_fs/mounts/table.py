"""A workspace's mounts."""

import stat
from collections.abc import Iterator, Mapping
from pathlib import Path

from workstead._errors import ConflictError
from workstead._fs.mounts.mount import Mount
from workstead._fs.mounts.mounted import CACHES, Mounted
from workstead._fs.paths import is_within, to_text
from workstead._policy.patterns import Patterns
from workstead._store import Node, Stage


class Mounts(dict[bytes, Mounted]):
    """By path. Each lies over an empty directory of the durable tree, so that its parent lists it."""

    def __init__(self, mounts: Mapping[bytes, Mount], folder: Path) -> None:
        self.caches = folder / CACHES
        super().__init__((path, Mounted(path, mount, folder)) for path, mount in mounts.items() if not mount.copy)

    @property
    def keys_in_use(self) -> list[str]:
        return sorted(mounted.key for mounted in self.values())

    def lie_within(self, path: bytes) -> bool:
        return any(is_within(point, path) for point in self)

    def covered_by(self, patterns: Patterns) -> Iterator[tuple[bytes, Node]]:
        """The highest paths in the mounts that the patterns cover."""
        for point, mounted in self.items():
            waiting = [(point, mounted.root)] if patterns else []
            while waiting:
                path, node = waiting.pop()
                if patterns.covers(path):
                    yield path, node
                elif node.is_dir and patterns.may_cover_beneath(path):
                    waiting += [(path + b"/" + name, inner) for name, inner in mounted.children(node).items()]

    def make_points(self, stage: Stage) -> None:
        """Put back the directories under the mounts, which a restore to an earlier time takes away."""
        for point in self:
            here = stage.root
            for name in point.split(b"/")[1:]:
                found = stage.lookup(here, name)
                if found is not None and not found.is_dir:
                    raise ConflictError(
                        f"A file would be in the way of the mount at {to_text(point)}. Remove the mount first."
                    )
                here = found or stage.create(here, name, stat.S_IFDIR | 0o755)
