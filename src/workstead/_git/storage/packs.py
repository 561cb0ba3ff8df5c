"""Read one object at a time from a pack, which may be far larger than memory."""

import hashlib
import io
from functools import cached_property

from dulwich.object_format import SHA1
from dulwich.objects import ObjectID
from dulwich.pack import OFS_DELTA, REF_DELTA, PackIndex, apply_delta, load_pack_index_file, unpack_object

from workstead._errors import GitError
from workstead._git.forms import UnsupportedError
from workstead._git.storage.folder import LARGEST_READ, Folder

_LONGEST_CHAIN = 5000
_CACHED_BYTES = 32 << 20


class Pack:
    def __init__(self, folder: Folder, stem: bytes) -> None:
        self._folder = folder
        self._stem = stem
        self.index: PackIndex = load_pack_index_file("idx", io.BytesIO(folder.read(stem + b".idx") or b""), SHA1)
        self._resolved: dict[int, tuple[int, bytes]] = {}
        self._resolved_bytes = 0

    def offset_of(self, sha: bytes) -> int | None:
        try:
            return self.index.object_offset(ObjectID(sha))
        except KeyError:
            return None

    def read(self, offset: int) -> tuple[int, bytes]:
        """The type and the content of the object there, with its deltas applied."""
        chain: list[tuple[int, bytes]] = []
        while offset not in self._resolved:
            kind, base, data = self._entry(offset)
            if kind not in (OFS_DELTA, REF_DELTA):
                self._remember(offset, kind, data)
                break
            chain.append((offset, data))
            found = offset - base if isinstance(base, int) else self.offset_of((base or b"").hex().encode())
            if found is None or len(chain) > _LONGEST_CHAIN:
                raise GitError("a pack is damaged")
            offset = found
        kind, data = self._resolved[offset]
        for offset, delta in reversed(chain):
            require_bounded(varint(delta, varint(delta, 0)[1])[0])
            data = b"".join(apply_delta(data, delta))
            self._remember(offset, kind, data)
        return kind, data

    def close(self) -> None:
        if "_file" in self.__dict__:
            self._file.close()

    @cached_property
    def _file(self) -> "io.BufferedReader":
        spot = self._folder.find(self._stem + b".pack")
        assert spot is not None
        return io.BufferedReader(self._folder.view.open(spot))

    def _entry(self, offset: int) -> tuple[int, int | bytes | None, bytes]:
        self._file.seek(offset)
        header = self._file.read(16)
        require_bounded(varint(header, 1)[0] << 4 if header[0] & 0x80 else 0)
        self._file.seek(offset)
        unpacked, _ = unpack_object(self._file.read, hashlib.sha1, zlib_bufsize=4096)
        return unpacked.pack_type_num, unpacked.delta_base, b"".join(unpacked.decomp_chunks)

    def _remember(self, offset: int, kind: int, data: bytes) -> None:
        if self._resolved_bytes > _CACHED_BYTES:
            self._resolved, self._resolved_bytes = {}, 0
        self._resolved[offset] = (kind, data)
        self._resolved_bytes += len(data)


def varint(data: bytes, start: int) -> tuple[int, int]:
    """A size, and where it ends."""
    value = 0
    for count, byte in enumerate(data[start : start + 10]):
        value |= (byte & 0x7F) << 7 * count
        if not byte & 0x80:
            return value, start + count + 1
    raise GitError("a pack is damaged")


def require_bounded(size: int) -> None:
    if size > LARGEST_READ:
        raise UnsupportedError(f"an object is over {LARGEST_READ >> 20} MiB")
