"""A directory of the workspace, by relative paths that follow no link."""

from collections.abc import Iterable, Iterator

from workstead._fs.paths import to_text
from workstead._fs.view import DIRECTORY_MODE, FILE_MODE, View
from workstead._fs.volume import Spot
from workstead._git.forms import UnsupportedError

LARGEST_READ = 128 << 20  # git runs in the application's process, so what it holds at once is bounded


class Folder:
    def __init__(self, view: View, top: Spot) -> None:
        self.view = view
        self.top = top
        self._directories = {b"": top}

    def find(self, path: bytes) -> Spot | None:
        if not path:
            return self.top
        folder, _, name = path.rpartition(b"/")
        spot = (parent := self._directory(folder)) and self.view.child(parent, name)
        return spot if spot and spot.found else None

    def read(self, path: bytes) -> bytes | None:
        """None if there is no file there."""
        spot = self.find(path)
        return None if spot is None or spot.node.is_dir else self.content(spot, links=False)

    def content(self, spot: Spot, *, links: bool = True) -> bytes:
        """A file's content, or a link's target."""
        if spot.node.size > LARGEST_READ or (spot.node.is_link and not links):
            raise UnsupportedError(f"{to_text(spot.path)} is a link, or is over {LARGEST_READ >> 20} MiB")
        return self.view.readlink(spot) if spot.node.is_link else b"".join(self.view.read(spot))

    def names(self, path: bytes) -> list[bytes]:
        directory = self._directory(path)
        return sorted(self.view.listings([directory])[0]) if directory else []

    def files(self, path: bytes) -> Iterator[bytes]:
        """Every file beneath a directory, from the top of this folder."""
        for spot in self.view.descendants(directory) if (directory := self._directory(path)) else ():
            if not spot.node.is_dir:
                yield spot.path[len(self.top.path) + 1 :]

    def write(self, path: bytes, pieces: Iterable[bytes], mode: int = FILE_MODE) -> Spot:
        """Make a new file or link in place of whatever is there, as git does."""
        folder, _, name = path.rpartition(b"/")
        spot = self.view.child(self.make(folder), name)
        if spot.found is not None:
            self._unlink(spot)
        return self.view.create(spot._replace(found=None), mode, pieces)

    def append(self, path: bytes, data: bytes) -> None:
        folder, _, name = path.rpartition(b"/")
        self.view.write(self.view.child(self.make(folder), name), [data], append=True)

    def make(self, path: bytes) -> Spot:
        here, so_far = self.top, b""
        for name in path.split(b"/") if path else ():
            so_far = so_far + b"/" + name if so_far else name
            if so_far not in self._directories:
                spot = self.view.child(here, name)
                if spot.found is not None and not spot.found.is_dir:
                    raise UnsupportedError(f"{to_text(spot.path)} is in the way of a directory")
                self._directories[so_far] = spot if spot.found else self.view.create(spot, DIRECTORY_MODE)
            here = self._directories[so_far]
        return here

    def remove(self, path: bytes, *, keep_depth: int = 0, keep: bytes = b"") -> None:
        """Remove a file, and the directories that this leaves empty, but for `keep` and those up to `keep_depth`."""
        if spot := self.find(path):
            self._unlink(spot)
        while (path := path.rpartition(b"/")[0]) and path.count(b"/") >= keep_depth and path != keep:
            if self.names(path) or not (directory := self._directory(path)):
                return
            self._unlink(directory)

    def _unlink(self, spot: Spot) -> None:
        self.view.unlink(spot)
        if spot.node.is_dir:
            self._directories = {b"": self.top}

    def _directory(self, path: bytes) -> Spot | None:
        if (known := self._directories.get(path)) is not None:
            return known
        here, so_far = self.top, b""
        for name in path.split(b"/"):
            so_far = so_far + b"/" + name if so_far else name
            if so_far not in self._directories:
                spot = self.view.child(here, name)
                if spot.found is not None and spot.found.is_link and self.top.name == b".git":
                    raise UnsupportedError(f"{to_text(spot.path)} is a link")
                if spot.found is None or not spot.found.is_dir:
                    return None
                self._directories[so_far] = spot
            here = self._directories[so_far]
        return here
