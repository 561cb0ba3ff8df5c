"""The index."""

import hashlib
import io
from typing import NamedTuple

from dulwich.index import SerializedIndexEntry, read_index, write_index
from dulwich.objects import ObjectID

from workstead._errors import GitError
from workstead._git import cache
from workstead._git.forms import UnsupportedError
from workstead._git.storage.folder import Folder
from workstead._git.storage.trees import Item, Listing

_STAGE_AND_ASSUME_VALID = 0xB000


class _Parsed(NamedTuple):
    files: Listing
    entries: dict[bytes, SerializedIndexEntry]


class Index:
    """Our entries carry no file times, so real git compares their content, and then fills those in."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        data = folder.read(b"index")
        self._parsed = cache.remembered(_key(data), lambda: _parse(data)) if data is not None else _Parsed({}, {})
        self.files = dict(self._parsed.files)

    def set(self, path: bytes, item: Item | None) -> None:
        if item is None:
            self.files.pop(path, None)
        else:
            self.files[path] = item

    def save(self) -> None:
        was = self._parsed
        if self.files == was.files and self._folder.find(b"index"):
            return
        # An index with a new time would vouch for entries that real git had marked as too recent to trust.
        saved = self._folder.find(b"index")
        trusted_before = saved.node.mtime_ns // 10**9 if saved else 0
        entries = {}
        for path, item in sorted(self.files.items()):
            kept = was.entries.get(path) if was.files.get(path) == item else None
            entries[path] = kept if kept and _seconds(kept) < trusted_before else _entry(path, item)
        body = io.BytesIO()
        write_index(body, list(entries.values()), version=2)
        data = body.getvalue() + hashlib.sha1(body.getvalue(), usedforsecurity=False).digest()
        self._folder.write(b"index", [data])
        self._parsed = cache.remembered(_key(data), lambda: _Parsed(dict(self.files), entries))


def _key(data: bytes) -> tuple[str, bytes]:
    return "index", hashlib.sha256(data).digest()


def _seconds(entry: SerializedIndexEntry) -> float:
    return entry.mtime[0] if isinstance(entry.mtime, tuple) else entry.mtime


def _entry(path: bytes, item: Item) -> SerializedIndexEntry:
    return SerializedIndexEntry(path, (0, 0), (0, 0), 0, 0, item[0], 0, 0, 0, ObjectID(item[1]), 0, 0)


def _parse(data: bytes) -> _Parsed:
    if data[-20:] not in (hashlib.sha1(data[:-20], usedforsecurity=False).digest(), bytes(20)):
        raise GitError("the index is damaged")
    stream = io.BytesIO(data[:-20])
    entries = list(read_index(stream))
    while signature := stream.read(4):
        if not signature[:1].isupper():  # such an extension may not be ignored
            raise UnsupportedError("the index is split or sparse")
        stream.seek(int.from_bytes(stream.read(4)), io.SEEK_CUR)
    if any(entry.flags & _STAGE_AND_ASSUME_VALID or entry.extended_flags for entry in entries):
        raise UnsupportedError("the index has conflicts, or entries marked intent-to-add, skip or assume-unchanged")
    return _Parsed({entry.name: (entry.mode, entry.sha) for entry in entries}, {entry.name: entry for entry in entries})
