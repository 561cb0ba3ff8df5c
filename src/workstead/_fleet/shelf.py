"""The home's small files, in the bucket."""

import threading
from collections import OrderedDict
from collections.abc import Iterable
from pathlib import Path

from workstead._fleet.bucket import Bucket
from workstead._fleet.members import NOTICES
from workstead._home.shelf import Shelf

_MOST_REMEMBERED = 100_000


class BucketShelf(Shelf):
    """Each read asks the bucket. What it said is left on the disk, for those who only want a hint."""

    def __init__(self, home: Path, bucket: Bucket) -> None:
        super().__init__(home)
        self._bucket = bucket

    def read(self, key: str) -> bytes | None:
        if (found := self._bucket.get(key)) is None:
            super().remove(key)
        elif found.content != super().read(key):
            super().write(key, found.content)
        return found and found.content

    def write(self, key: str, content: bytes) -> None:
        self._bucket.put(key, content)
        super().write(key, content)

    def remove(self, key: str) -> bool:
        was_there = self.read(key) is not None
        self._bucket.delete(key)
        super().remove(key)
        return was_there

    def keys(self, folder: str) -> list[str]:
        return [each.key for each in self._bucket.list(folder)]


class TokenShelf(Shelf):
    """A token never changes, so a node remembers it until a notice says that it was revoked."""

    def __init__(self, bucket: Bucket) -> None:
        self._bucket = bucket
        self._known: OrderedDict[str, bytes | None] = OrderedDict()
        self._lock = threading.Lock()

    def knows(self, key: str) -> bool:
        """Whether `read` takes no request."""
        return key in self._known

    def read(self, key: str) -> bytes | None:
        with self._lock:
            if key in self._known:
                self._known.move_to_end(key)
                return self._known[key]
        found = self._bucket.get(key)
        with self._lock:
            # Nobody has a token's secret before it is stored, so one that is missing stays so.
            content = self._known.setdefault(key, found and found.content)
            if len(self._known) > _MOST_REMEMBERED:
                self._known.popitem(last=False)
        return content

    def write(self, key: str, content: bytes) -> None:
        self._bucket.put(key, content)

    def remove(self, key: str) -> bool:
        """It is the notice that revokes it. Whoever clears that away removes the token first, if this could not."""
        if was_there := self._bucket.get(key) is not None:
            self._bucket.put(f"{NOTICES}{key}", b"")
            self.heed([key])
            self._bucket.delete(key)
        return was_there

    def keys(self, folder: str) -> list[str]:
        return [each.key for each in self._bucket.list(folder)]

    def heed(self, revoked: Iterable[str] | None) -> None:
        """With None, any may have been."""
        with self._lock:
            self._known.clear() if revoked is None else self._known.update(dict.fromkeys(revoked))
