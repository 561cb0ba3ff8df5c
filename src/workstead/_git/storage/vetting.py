"""Look a stranger's pack over before it is indexed, which holds each object whole in the application's memory."""

import io
import zlib
from collections.abc import Callable

from dulwich.pack import OFS_DELTA, REF_DELTA

from workstead._errors import GitError
from workstead._git.forms import UnsupportedError
from workstead._git.storage.packs import require_bounded, varint

_MOST_OBJECTS = 2_000_000
_PIECE = 256 * 1024


def require_modest(path: str, check_alive: Callable[[], None]) -> None:
    with open(path, "rb") as file:
        if (count := int.from_bytes(file.read(12)[8:])) > _MOST_OBJECTS:
            raise UnsupportedError(f"the remote's pack has over {_MOST_OBJECTS:,} objects")
        for _ in range(count):
            header = file.read(32)
            kind, end = header[0] >> 4 & 7, varint(header, 0)[1]
            end = varint(header, end)[1] if kind == OFS_DELTA else end + 20 * (kind == REF_DELTA)
            file.seek(end - len(header), io.SEEK_CUR)
            start = _skip_data(file, check_alive)
            if kind in (OFS_DELTA, REF_DELTA):  # it begins with the sizes of its base and of its result
                require_bounded(varint(start, varint(start, 0)[1])[0])


def _skip_data(file: io.BufferedReader, check_alive: Callable[[], None]) -> bytes:
    """Returns how it begins."""
    stream, start, size = zlib.decompressobj(), b"", 0
    while not stream.eof:
        check_alive()
        if not (data := stream.unconsumed_tail or file.read(4096)):
            raise GitError("the remote's pack is cut short")
        output = stream.decompress(data, _PIECE)
        start += output[: 20 - len(start)]
        require_bounded(size := size + len(output))
    file.seek(-len(stream.unused_data), io.SEEK_CUR)
    return start
