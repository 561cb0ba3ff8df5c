"""An artifact's packs. They hold no deltas, so an entry is copied from one to another as it is."""

import hashlib
import io
import itertools
import os
import struct
import tempfile
import zlib
from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from pathlib import Path
from typing import IO, Any, cast

from dulwich.object_format import SHA1
from dulwich.objects import ObjectID
from dulwich.pack import load_pack_index_file, pack_object_header, write_pack_index_v2

from workstead._git.storage.packs import varint

_CHECKSUM = 20
_INDEX_ENTRY = 28


class DamagedError(Exception):
    """What is on the disk is not what was written."""


def kind_of(entry: bytes) -> int:
    return entry[0] >> 4 & 7


def unpacked(entry: bytes) -> tuple[int, bytes]:
    return kind_of(entry), zlib.decompress(memoryview(entry)[varint(entry, 0)[1] :])


def write_pack(file: IO[bytes], shas: Collection[bytes], entry_of: Callable[[bytes], bytes]) -> tuple[str, bytes]:
    """Returns the pack's name, with no ending, and its index."""
    header = b"PACK" + struct.pack(">II", 2, len(shas))
    digest, offset, rows = hashlib.sha1(header, usedforsecurity=False), file.write(header), []
    for sha in shas:
        digest.update(entry := entry_of(sha))
        rows.append((bytes.fromhex(sha.decode()), offset, zlib.crc32(entry)))
        offset += file.write(entry)
    file.write(digest.digest())
    file.flush()
    write_pack_index_v2(index := io.BytesIO(), cast(Any, sorted(rows)), digest.digest())
    return f"pack-{digest.hexdigest()}", index.getvalue()


class StoredPack:
    """It can still be read once its files have been removed."""

    def __init__(self, folder: Path, name: str) -> None:
        self.name = name
        index = (folder / f"{name}.idx").read_bytes()
        if hashlib.sha1(index[:-_CHECKSUM], usedforsecurity=False).digest() != index[-_CHECKSUM:]:
            raise DamagedError
        self._index = load_pack_index_file("idx", io.BytesIO(index), SHA1)
        self._fd = os.open(folder / f"{name}.pack", os.O_RDONLY)
        self.size = os.fstat(self._fd).st_size

    def close(self) -> None:
        os.close(self._fd)

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._spans)

    def kind(self, sha: bytes) -> int | None:
        try:
            offset = self._index.object_offset(ObjectID(sha))
        except KeyError:
            return None
        if not (first := os.pread(self._fd, 1, offset)):
            raise DamagedError
        return kind_of(first)

    def entry(self, sha: bytes) -> bytes:
        start, end, crc = self._spans[sha]
        if end <= start or zlib.crc32(entry := os.pread(self._fd, end - start, start)) != crc:
            raise DamagedError
        return entry

    @cached_property
    def _spans(self) -> dict[bytes, tuple[int, int, int | None]]:
        rows = sorted((offset, raw.hex().encode(), crc) for raw, offset, crc in self._index.iterentries())
        pairs = itertools.pairwise([*rows, (self.size - _CHECKSUM, b"", None)])
        return {sha: (start, end, crc) for (start, sha, crc), (end, _, _) in pairs}


class Draft:
    """What a push brings, in a file with no name, of which a crash leaves nothing.

    Attributes:
        size: what it will add to the artifact.
        assumed: the objects that it leaves out, because the artifact had them.
    """

    def __init__(self, folder: Path, require_room: Callable[[int], None]) -> None:
        self.size = 0
        self.assumed: set[bytes] = set()
        self._require_room = require_room
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._spans: dict[bytes, tuple[int, int, int]] = {}

    def close(self) -> None:
        self._file.close()

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._spans)

    def kind(self, sha: bytes) -> int | None:
        return self._spans[sha][2] if sha in self._spans else None

    def entry(self, sha: bytes) -> bytes:
        start, length, _ = self._spans[sha]
        self._file.seek(start)
        return self._file.read(length)

    def add(self, sha: bytes, kind: int, data: bytes) -> None:
        entry = bytes(pack_object_header(kind, None, len(data), SHA1)) + zlib.compress(data, 1)
        self.size += len(entry) + _INDEX_ENTRY
        self._require_room(self.size)
        self._spans[sha] = self._file.seek(0, io.SEEK_END), len(entry), kind
        self._file.write(entry)
