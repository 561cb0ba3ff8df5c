"""Tar archives, plain or compressed, read and written in one pass."""

import bz2
import gzip
import lzma
import stat
import tarfile
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import nullcontext
from decimal import Decimal
from typing import IO, Any, Self

from workstead._errors import BusyError
from workstead._fs.paths import to_text
from workstead._fs.transfer.entries import Entry, reading_archive, warn_of_special_files
from workstead._store import CHUNK_SIZE

_MAX_HEADER_BYTES = 16 << 20
_LONG_HEADERS = (b"x", b"X", b"g", b"L", b"K")  # pax and GNU records, which tarfile reads into memory whole

_COMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    "tar": nullcontext,
    "gz": lambda file: gzip.GzipFile("", "wb", 6, file),
    "bz2": lambda file: bz2.BZ2File(file, "wb"),
    # The default preset takes 94 MB of memory.
    "xz": lambda file: lzma.LZMAFile(file, "wb", preset=3),  # noqa: SIM115
}


class _StrictHeader(tarfile.TarInfo):
    """tarfile takes a damaged or missing header for the end of the archive, and says nothing."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise tarfile.ReadError(str(error)) from None

    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        if self.size < 0 or (self.type in _LONG_HEADERS and self.size > _MAX_HEADER_BYTES):
            raise tarfile.ReadError(f"a header of {self.size} bytes")
        return super()._proc_member(archive)  # type: ignore[misc]


def read_tar(path: bytes, stream: Any = None) -> Generator[Entry, None, None]:
    """With a `stream`, which need not seek, `path` is only what errors call it."""
    source: dict[str, Any] = {"name": path} if stream is None else {"fileobj": stream, "mode": "r|", "bufsize": 1 << 16}
    special: set[bytes] = set()
    with reading_archive(path), tarfile.open(**source, tarinfo=_StrictHeader, encoding="utf-8") as archive:
        for member in archive:
            name, mode, mtime_ns = _raw(member.name), member.mode & 0o7777, _time_of(member)
            if member.isdir():
                yield Entry(name, stat.S_IFDIR | mode, mtime_ns)
            elif member.issym():
                yield Entry(name, stat.S_IFLNK | mode, mtime_ns, data=[_raw(member.linkname)])
            elif member.isdev() or (member.islnk() and _raw(member.linkname) in special):
                special.add(name)
            elif member.islnk():
                yield Entry(name, stat.S_IFREG | mode, mtime_ns, same_as=_raw(member.linkname))
            elif member.isreg():
                yield Entry(name, stat.S_IFREG | mode, mtime_ns, member.size, _pieces(path, archive, member))
            elif member.type != b"V":  # a volume label names no file
                raise tarfile.ReadError(f"{member.name!r} has the unknown type {member.type!r}")
        # A compressed stream's checksum comes last, and a header wiped with zeros looks like the end.
        while rest := archive.fileobj.read(CHUNK_SIZE):
            if rest.strip(b"\0"):
                raise tarfile.ReadError("there is data after its end")
    warn_of_special_files(sorted(special))


def write_tar(file: IO[bytes], kind: str, entries: Iterable[Entry]) -> None:
    with _COMPRESSORS[kind](file) as stream:
        for piece in tar_pieces(entries):
            stream.write(piece)


def tar_pieces(entries: Iterable[Entry], doing: str = "exported") -> Iterator[bytes]:
    total = 2 * tarfile.BLOCKSIZE
    for entry in entries:
        header, size = _header_of(entry), 0
        yield (packed := header.tobuf(tarfile.PAX_FORMAT, "utf-8", "surrogateescape"))
        for piece in entry.data if header.isreg() else ():
            size += len(piece)
            yield piece
        if size != header.size:
            raise BusyError(f"{header.name} changed while it was {doing}. Try again when it is complete.")
        yield (padding := bytes(-size % tarfile.BLOCKSIZE))
        total += len(packed) + size + len(padding)
    yield bytes(2 * tarfile.BLOCKSIZE + -total % tarfile.RECORDSIZE)


def _header_of(entry: Entry) -> tarfile.TarInfo:
    header = tarfile.TarInfo(to_text(entry.name))
    header.mode = stat.S_IMODE(entry.mode)
    header.mtime, fraction = divmod(entry.mtime_ns, 10**9)
    if fraction:
        header.pax_headers = {"mtime": f"{Decimal(f'{entry.mtime_ns}e-9'):f}"}
    if entry.same_as is not None:
        header.type, header.linkname = tarfile.LNKTYPE, to_text(entry.same_as)
    elif stat.S_ISLNK(entry.mode):
        header.type, header.linkname = tarfile.SYMTYPE, to_text(b"".join(entry.data))
    elif stat.S_ISDIR(entry.mode):
        header.type = tarfile.DIRTYPE
    else:
        header.size = entry.size
    return header


def _time_of(member: tarfile.TarInfo) -> int:
    """From the header's own digits where it has them, since a float drops the nanoseconds."""
    text = member.pax_headers.get("mtime", "")
    seconds, _, fraction = text.partition(".")
    if (seconds.removeprefix("-") + fraction).isdecimal():
        return int(seconds + fraction[:9].ljust(9, "0"))
    return int(member.mtime * 10**9)


def _raw(name: str) -> bytes:
    return name.encode("utf-8", "surrogateescape")


def _pieces(path: bytes, archive: tarfile.TarFile, member: tarfile.TarInfo) -> Iterator[bytes]:
    with reading_archive(path):
        file = archive.extractfile(member)
        while file and (piece := file.read(CHUNK_SIZE)):
            yield piece
