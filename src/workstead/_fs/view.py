"""Path resolution and the permission checks: the part of the door that confines.

A path is walked one name at a time, as the kernel walks it, in a namespace that holds only the agent's trees.
A link's target is a path in that same namespace, so no link can lead to the host.
"""

import errno
import io
import posixpath
import stat
from collections.abc import Callable, Iterable, Iterator
from typing import Self

from workstead._errors import file_error
from workstead._fs.mounts import Mounts
from workstead._fs.paths import (
    NAME_MAX,
    PATH_MAX,
    SCRATCH,
    TREES,
    WORKSPACE,
    AnyPath,
    is_allowed,
    outside,
    to_bytes,
)
from workstead._fs.scratch import Scratch
from workstead._fs.volume import Spot
from workstead._store import Node, Stage

FILE_MODE = stat.S_IFREG | 0o644
DIRECTORY_MODE = stat.S_IFDIR | 0o755
LINK_MODE = stat.S_IFLNK | 0o777
DIRECTORY_SIZE = 4096  # what the isolates report, as ext4 does of a small one

_MAX_LINKS_FOLLOWED = 40
_MOST_CREATED = 200_000  # they are staged in the host's memory
_ABOVE_TREES = (b"", b"/home")


class View:
    """The agent's files as one step sees them: the committed tree, its own staged changes, and `/tmp`.

    With `as_agent`, permission bits bind as they bind the owner in the container. Otherwise the caller is
    the application, which like root is not stopped by them. `read_only` covers all but `/tmp`.
    """

    def __init__(
        self,
        stage: Stage,
        scratch: Scratch,
        mounts: Mounts | None = None,
        *,
        as_agent: bool = False,
        read_only: bool = False,
    ) -> None:
        self.stage = stage
        self.scratch = scratch
        self.overridden: list[bytes] = []  # where this step knowingly writes over another's work
        self.check_alive: Callable[[], None] = lambda: None  # raises to stop work on a large tree
        self._mounts = mounts
        self.before_scratch: Callable[[], None] = lambda: None  # /tmp is not staged, which some callers must know
        self._as_agent = as_agent
        self._read_only = read_only
        self._cwd = WORKSPACE

    def starting_at(self, cwd: AnyPath) -> Self:
        """The same view, in which relative paths start somewhere else."""
        view = object.__new__(type(self))  # `copy.copy` costs as much as resolving a path
        vars(view).update(vars(self), _cwd=to_bytes(cwd))
        return view

    def locate(self, path: AnyPath, *, follow: bool = True, make_parents: bool = False) -> Spot:
        """Resolve a path. Its last name need not exist, and is followed if it is a link and `follow` is set.

        Raises ENOENT for an empty path or a missing parent, EACCES on leaving the trees, ENAMETOOLONG,
        ENOTDIR and ELOOP.
        """
        given = to_bytes(path)
        if not given:
            raise file_error(errno.ENOENT, given)
        root = self.stage.root
        trail = [Spot(b"", given, self.stage, root, b"", root)]
        waiting = _names(given if given.startswith(b"/") else self._cwd + b"/" + given)
        followed = 0
        while waiting:
            name, here = waiting.pop(), trail[-1]
            if here.found is None:
                if not is_allowed(posixpath.normpath(b"/".join([here.path, name, *reversed(waiting)]))):
                    raise outside(given)
                if not make_parents or (name == b"." and not waiting):
                    raise file_error(errno.ENOENT, given)
                here = trail[-1] = self.create(here, DIRECTORY_MODE)
            self._require_directory(here, 0o100)
            if name == b"..":
                del trail[max(1, len(trail) - 1) :]
            elif name != b".":
                spot = self._step(here, name)
                if spot.found is not None and spot.found.is_link and (waiting or follow):
                    followed += 1
                    if followed > _MAX_LINKS_FOLLOWED:
                        raise file_error(errno.ELOOP, given)
                    target = spot.volume.readlink(spot.found)
                    waiting += _names(target)
                    if target.startswith(b"/"):
                        del trail[1:]
                else:
                    trail.append(spot)
        if trail[-1].path in _ABOVE_TREES:
            raise outside(given)
        return trail[-1]

    def child(self, directory: Spot, name: bytes) -> Spot:
        """One name in a directory, never followed."""
        self._require_directory(directory, 0o100)
        spot = directory.below(name, None)
        if name in (b"", b".", b"..") or b"/" in name or b"\0" in name:
            raise file_error(errno.EINVAL, spot.given)
        if len(name) > NAME_MAX:
            raise file_error(errno.ENAMETOOLONG, spot.given)
        found = directory.volume.lookup(directory.node, name)
        return self._mounted(spot if found is None else spot._replace(found=found))

    def children(self, directory: Spot) -> list[Spot]:
        """A directory's entries, sorted by name."""
        self._require_directory(directory, 0o400)
        spots = [directory.below(*child) for child in sorted(directory.volume.children(directory.node).items())]
        return [self._mounted(spot) for spot in spots] if self._mounts else spots

    def listings(self, directories: list[Spot]) -> list[dict[bytes, Node]]:
        """What each of many directories holds, unsorted. Far cheaper than `children` on each, for walking a tree."""
        for directory in directories:
            self._require_directory(directory, 0o500)
        self.stage.base.preload(spot.node for spot in directories if spot.volume is self.stage)
        return [directory.volume.children(directory.node) for directory in directories]

    def enter(self, directory: Spot, name: bytes, node: Node) -> Spot:
        """`child`, for an entry of `listings`."""
        return self._mounted(directory.below(name, node))

    def descendants(self, directory: Spot) -> Iterator[Spot]:
        """Everything beneath a directory, depth first in order of name. Links are not followed."""
        waiting = self.children(directory)[::-1]
        while waiting:
            self.check_alive()
            spot = waiting.pop()
            yield spot
            if spot.node.is_dir:
                waiting += self.children(spot)[::-1]

    def read(self, spot: Spot) -> Iterator[bytes]:
        """A file's content, in pieces of at most one chunk."""
        return spot.volume.read(self._require_file(spot, 0o400))

    def open(self, spot: Spot) -> io.RawIOBase:
        return spot.volume.open(self._require_file(spot, 0o400))

    def readlink(self, spot: Spot) -> bytes:
        if not spot.node.is_link:
            raise file_error(errno.EINVAL, spot.given)
        return spot.volume.readlink(spot.node)

    def create(self, spot: Spot, mode: int, data: Iterable[bytes] = (), mtime_ns: int | None = None) -> Spot:
        """Make a file that holds `data`, a symbolic link to `data`, or a directory, where there is nothing yet."""
        self._require_free(spot)
        self.check_alive()
        if self._as_agent and len(self.stage.created) >= _MOST_CREATED:
            raise file_error(errno.EDQUOT, spot.given, f"one run of an isolate makes up to {_MOST_CREATED:,} files")
        node = spot.volume.create(spot.parent, spot.name, mode, data, mtime_ns)
        return Spot(spot.path, spot.given, spot.volume, spot.parent, spot.name, node)

    def write(self, spot: Spot, data: Iterable[bytes], *, append: bool = False) -> None:
        if spot.found is None:
            self.create(spot, FILE_MODE, data)
        else:
            spot.volume.write(self.require_writable_file(spot), data, append=append)

    def set_content(self, spot: Spot, size: int, content: bytes) -> None:
        """Give a durable file content that is already in chunks."""
        self.stage.set_content(self.require_writable_file(spot), size, content)

    def set_mode(self, spot: Spot, permissions: int) -> None:
        self._require_changeable(spot)
        spot.volume.set_mode(spot.node, stat.S_IMODE(permissions))

    def set_time(self, spot: Spot, mtime_ns: int) -> None:
        self._require_changeable(spot)
        spot.volume.set_time(spot.node, mtime_ns)

    def link(self, existing: Spot, spot: Spot) -> None:
        """Make a hard link. Raises ENOENT, EEXIST, EXDEV between `/tmp` and the rest, and EPERM for a directory."""
        node = existing.node
        self._require_free(spot)
        if existing.volume is not spot.volume:
            raise file_error(errno.EXDEV, spot.given)
        if node.is_dir:
            raise file_error(errno.EPERM, existing.given)
        spot.volume.link(spot.parent, spot.name, node)

    def unlink(self, spot: Spot) -> None:
        """Remove a name, and everything beneath it."""
        self.require_removable(spot)
        if self._as_agent and spot.node.is_dir:
            for inner in self.descendants(spot):
                self._require_changeable(inner, in_parent=True)
        spot.volume.unlink(spot.parent, spot.name, spot.node)

    def move(self, source: Spot, target: Spot) -> None:
        """Rename within one volume, to a name that is free."""
        self.require_removable(source)
        self._require_free(target)
        if source.node.is_dir and len(target.path) > len(source.path):
            longest = max((len(inner.path) for inner in self.descendants(source)), default=0)
            if longest + len(target.path) - len(source.path) > PATH_MAX:
                raise file_error(errno.ENAMETOOLONG, target.given)
        source.volume.move(source.parent, source.name, source.node, target.parent, target.name)

    def require_removable(self, spot: Spot) -> None:
        if spot.found is None:
            raise file_error(errno.ENOENT, spot.given)
        if spot.path in TREES or (self._mounts and self._mounts.lie_within(spot.path)):
            raise file_error(errno.EBUSY, spot.given)
        self._require_changeable(spot, in_parent=True)

    def require_writable_file(self, spot: Spot) -> Node:
        node = self._require_file(spot, 0o200)
        self._require_changeable(spot)
        return node

    def _step(self, here: Spot, name: bytes) -> Spot:
        path = here.path + b"/" + name
        if here.path in _ABOVE_TREES:
            if path == SCRATCH:
                self.before_scratch()
                return Spot(path, here.given, self.scratch, here.node, name, self.scratch.prepare())
            if path not in TREES and path not in _ABOVE_TREES:
                raise outside(here.given)
        if len(name) > NAME_MAX:
            raise file_error(errno.ENAMETOOLONG, here.given)
        return self._mounted(Spot(path, here.given, here.volume, here.node, name, here.volume.lookup(here.node, name)))

    def _mounted(self, spot: Spot) -> Spot:
        mounted = self._mounts.get(spot.path) if self._mounts else None
        return spot if mounted is None else spot._replace(volume=mounted, found=mounted.root)

    def _require_directory(self, spot: Spot, permission: int) -> None:
        if not spot.node.is_dir:
            raise file_error(errno.ENOTDIR, spot.given)
        if self._as_agent and spot.node.mode & permission != permission:
            raise file_error(errno.EACCES, spot.given)

    def _require_file(self, spot: Spot, permission: int) -> Node:
        node = spot.node
        if node.is_dir:
            raise file_error(errno.EISDIR, spot.given)
        if not node.is_file:
            raise file_error(errno.ENXIO, spot.given, "not a regular file")
        if self._as_agent and not node.mode & permission:
            raise file_error(errno.EACCES, spot.given)
        return node

    def _require_free(self, spot: Spot) -> None:
        if spot.found is not None:
            raise file_error(errno.EEXIST, spot.given)
        if len(spot.path) > PATH_MAX:
            raise file_error(errno.ENAMETOOLONG, spot.given)
        self._require_changeable(spot, in_parent=True)

    def _require_changeable(self, spot: Spot, *, in_parent: bool = False) -> None:
        if spot.volume is not self.scratch and (self._read_only or spot.volume is not self.stage):
            raise file_error(errno.EROFS, spot.given)
        if in_parent and self._as_agent and spot.parent.mode & 0o300 != 0o300:
            raise file_error(errno.EACCES, spot.given)


def _names(path: bytes) -> list[bytes]:
    """A path's names, last first. A final slash asks for a directory, just as a final dot does."""
    names = [name for name in reversed(path.split(b"/")) if name]
    return [b".", *names] if path.endswith(b"/") else names
