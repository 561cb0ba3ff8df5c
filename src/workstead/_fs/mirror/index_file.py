"""The saved index: frames that each hold a table of folders, then each folder's records, which can be read alone."""

import errno
import marshal
import os
import struct
import weakref
import zlib
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

_VERSION = 4
_HEADER = struct.Struct("<QIQ")  # the table's length and checksum, and the length of the records after it

Summary = tuple[int, int]  # of a folder's records: their number, and a digest of their stamps
Place = tuple[int, int, int, Summary]  # their offset, length and checksum


class Frame(NamedTuple):
    state: tuple[Any, ...]
    places: dict[bytes, Place | None]  # None for a folder that has gone
    size: int


def pack(state: tuple[Any, ...], folders: Mapping[bytes, tuple[bytes, Summary] | None]) -> list[bytes]:
    """A frame, from each folder's encoded records."""
    places: dict[bytes, Place | None] = dict.fromkeys(folders)
    pieces, offset = [], 0
    for folder, encoded in folders.items():
        if encoded is not None:
            data, summary = encoded
            places[folder] = (offset, len(data), zlib.crc32(data), summary)
            pieces.append(data)
            offset += len(data)
    table = marshal.dumps((_VERSION, boot_id(), state, places))
    return [_HEADER.pack(len(table), zlib.crc32(table), offset), table, *pieces]


class IndexFile:
    """It stays open for as long as it is referred to, so deleting the file takes nothing from its reader."""

    def __init__(self, path: Path) -> None:
        self._fd = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._fd).atexit = False  # workspaces are closed at exit, and may need it
        self.status = os.fstat(self._fd)
        self.is_damaged = False

    def frames(self) -> Iterator[Frame]:
        """Oldest first, up to one that is torn or cannot be trusted."""
        at, end = 0, self.status.st_size
        while len(header := os.pread(self._fd, _HEADER.size, at)) == _HEADER.size:
            length, checksum, records_length = _HEADER.unpack(header)
            start = at + _HEADER.size + length
            if start + records_length > end:
                return
            if not length or zlib.crc32(table := os.pread(self._fd, length, at + _HEADER.size)) != checksum:
                return
            version, its_boot, *rest = marshal.loads(table)
            # The directory is never synced, so after a power cut a file may have its stamp but not its content.
            if (version, its_boot) != (_VERSION, boot_id()):
                return
            state, places = rest
            places = {folder: place and (start + place[0], *place[1:]) for folder, place in places.items()}
            yield Frame(state, places, start + records_length - at)
            at = start + records_length

    def read(self, place: Place) -> bytes:
        offset, length, checksum, _ = place
        if zlib.crc32(data := os.pread(self._fd, length, offset)) != checksum:
            self.is_damaged = True
            raise OSError(errno.EIO, "The index of the container's directory was overwritten on the host. Run it again")
        return data


@cache
def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
