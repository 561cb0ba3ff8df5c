"""The calls on a mount that work with names. The kernel has resolved links, and the view checks the rest."""

import errno
import os

from workstead._errors import file_error
from workstead._fs.fuse.live_step import LiveStep
from workstead._fs.policed import PolicedView
from workstead._fs.view import LINK_MODE
from workstead._fs.volume import Spot
from workstead._store import Node

_NO_REPLACE = 1
_MOUNTED_INODES = 3 << 61  # above any that a stage hands out


class Names:
    """`top` is the agent's path for the root of the mount. Hold the step's lock around every call."""

    def __init__(self, step: LiveStep, top: bytes) -> None:
        self._step = step
        self.top = top

    def locate(self, path: bytes) -> tuple[PolicedView, Spot]:
        view = self._step.view()
        return view, self._spot(view, (self.top + path).removesuffix(b"/"))

    def status(self, spot: Spot) -> Node:
        node = spot.node
        if spot.volume is not self._step.stage:
            return node._replace(ino=_MOUNTED_INODES | hash(spot.path) % (1 << 60))
        file = self._step.files.get(node.ino)
        return node if file is None else node._replace(size=file.size, mtime_ns=file.mtime_ns)

    def listing(self, spot: Spot) -> list[tuple[bytes, Node]]:
        inner = [(child.name, self.status(child)) for child in self._step.view().children(spot)]
        return [(b".", self.status(spot)), (b"..", spot.parent), *inner]

    def access(self, path: bytes, wanted: int) -> None:
        view, spot = self.locate(path)
        if spot.node.mode >> 6 & wanted != wanted:
            raise file_error(errno.EACCES)
        if wanted & os.W_OK and spot.volume is not view.stage:
            raise file_error(errno.EROFS)
        if wanted & os.W_OK and view.warden.authority.rules.protects(spot.path, spot.node, view.stage):
            raise file_error(errno.EACCES)

    def readlink(self, path: bytes) -> bytes:
        view, spot = self.locate(path)
        return view.readlink(spot)

    def create(self, path: bytes, mode: int) -> Spot:
        view, spot = self.locate(path)
        return view.create(spot, mode)

    def symlink(self, target: bytes, path: bytes) -> None:
        view, spot = self.locate(path)
        try:
            view.create(spot, LINK_MODE, [target])
        finally:
            view.warden.over_quota = None  # no half of a link is left

    def link(self, existing: bytes, path: bytes) -> None:
        view, spot = self.locate(path)
        view.link(self.locate(existing)[1], spot)

    def remove(self, path: bytes, *, is_directory: bool) -> None:
        view, spot = self.locate(path)
        self._unlink(view, spot, is_directory)
        self._step.note_unlinked(spot.node.ino)

    def rename(self, old: bytes, new: bytes, flags: int) -> None:
        (view, source), (_, target) = self.locate(old), self.locate(new)
        replaced = target.found
        if flags & ~_NO_REPLACE:
            raise file_error(errno.EINVAL)
        if replaced and flags:
            raise file_error(errno.EEXIST)
        if source.volume is not target.volume:
            raise file_error(errno.EXDEV)
        if replaced and replaced.ino == source.node.ino:
            return
        if replaced:
            self._unlink(view, target, source.node.is_dir)
        try:
            view.move(source, target._replace(found=None))
        except BaseException:
            if replaced:
                view.stage.link(target.parent, target.name, replaced)
            raise
        if replaced:
            self._step.note_unlinked(replaced.ino)
        if source.node.is_dir:
            self._step.directories.clear()

    def set_mode(self, spot: Spot, mode: int) -> None:
        self._step.view().set_mode(spot, mode)
        if spot.node.is_dir:
            self._step.directories.clear()

    def set_time(self, spot: Spot, mtime_ns: int) -> None:
        step = self._step
        step.view().set_time(spot, mtime_ns)
        if (file := step.files.get(spot.node.ino)) and (node := step.stage.node(file.ino)):
            file.mtime_ns = node.mtime_ns

    def _unlink(self, view: PolicedView, spot: Spot, is_directory: bool) -> None:
        view.require_removable(spot)
        if spot.node.is_dir != is_directory:
            raise file_error(errno.ENOTDIR if is_directory else errno.EISDIR)
        if is_directory and view.stage.children(spot.node):  # hidden ones too
            raise file_error(errno.ENOTEMPTY)
        view.stage.unlink(spot.parent, spot.name, spot.node)
        self._step.directories.pop(spot.path, None)

    def _spot(self, view: PolicedView, path: bytes) -> Spot:
        if not path:
            return _root(view)
        known, unknown = self._step.directories, []
        folder, _, name = path.rpartition(b"/")
        while folder and folder not in known:
            folder, _, inner = folder.rpartition(b"/")
            unknown.append(inner)
        parent = known[folder] if folder else _root(view)
        for inner in reversed(unknown):
            parent = view.child(parent, inner)
            if parent.node.is_dir:
                known[parent.path] = parent
        return view.child(parent, name)


def _root(view: PolicedView) -> Spot:
    root = view.stage.root
    return Spot(b"", b"/", view.stage, root, b"", root)
