"""What a workspace's links lead to: `links/PROJECT/NAME/`, where each entry's mtime is when its last link expires.

It lies outside the workspace's folder, so that a link needs no database and outlasts archiving.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from workstead._home.layout import Layout
from workstead._home.names import Name, is_valid_part
from workstead._host.directory import make_private, sync, write_atomically
from workstead._host.locks import FileLock

PORT = "port-"  # the start of an entry that holds the key of a preview
RECEIPT = ".bucket"  # the ending of an entry that says where in a bucket a copy is

_KEY, _LOCK = "key", "changing.lock"


class Links:
    """Whatever changes something is called inside `locked`."""

    def __init__(self, layout: Layout, name: Name) -> None:
        self.layout = layout
        self.name = name
        self.folder = layout.path / "links" / name.project / name.name

    @contextmanager
    def locked(self) -> Iterator[None]:
        with FileLock(self.folder / _LOCK) as lock:
            while not lock.held:
                make_private(self.folder)
                with suppress(FileNotFoundError):  # it was swept away just now
                    lock.acquire()
            yield

    def key(self) -> bytes:
        """What signs its links. A later workspace of the same name gets another."""
        if not (self.folder / _KEY).exists():
            write_atomically(self.folder / _KEY, [os.urandom(32)])
        return (self.folder / _KEY).read_bytes()

    def key_if_any(self) -> bytes | None:
        with suppress(FileNotFoundError):
            return (self.folder / _KEY).read_bytes()
        return None

    def entries(self) -> dict[Path, os.stat_result]:
        found = {}
        with suppress(FileNotFoundError):
            for name in set(os.listdir(self.folder)) - {_KEY, _LOCK}:
                with suppress(FileNotFoundError):
                    found[self.folder / name] = (self.folder / name).stat()
        return found

    def keep(self, draft: Path, entry: str, until: float) -> None:
        """Make a file of the home's an entry, durably."""
        os.utime(draft, (until, until))
        sync(draft)
        draft.rename(self.folder / entry)
        sync(self.folder)
        self.layout.share_files_of(self.name)

    def drop_expired(self) -> int:
        """Returns the bytes freed."""
        now = time.time()
        return sum(self._drop(path, status) for path, status in self.entries().items() if status.st_mtime <= now)

    def sweep(self) -> int:
        """Takes the lock itself, if there is anything to do. Returns the bytes freed."""
        entries, now = self.entries(), time.time()
        if entries and all(status.st_mtime > now for status in entries.values()):
            return 0
        with self.locked():
            freed = self.drop_expired()
            if not self.entries():
                self.layout.discard(self.folder)
        return freed

    def withdraw(self) -> None:
        """End every link. It takes no lock and makes nothing, so that it works on a full disk."""
        for path, status in self.entries().items():
            self._drop(path, status)
        if self.folder.exists():
            with suppress(FileNotFoundError):
                self.layout.discard(self.folder)

    def _drop(self, path: Path, status: os.stat_result) -> int:
        if path.suffix == RECEIPT:
            from workstead._home.presigning import remove_copy

            remove_copy(path, self.name)
        path.unlink(missing_ok=True)
        return status.st_size


def sweep_links(layout: Layout) -> int:
    """Remove what only expired links led to, in every workspace. Returns the bytes freed."""
    names = (Name(folder.parent.name, folder.name) for folder in layout.path.glob("links/*/*/"))
    return sum(Links(layout, name).sweep() for name in names if all(map(is_valid_part, name)))
