"""Zip archives, with the Unix modes, links and times that Info-ZIP's tools use. The format has no hard links."""

import os
import re
import stat
import struct
import time
import zipfile
import zlib
from collections.abc import Generator, Iterable, Iterator
from typing import IO

from workstead._errors import InvalidArgumentError
from workstead._fs.paths import to_text
from workstead._fs.transfer.entries import Entry, escaping, reading_archive, warn_of_special_files
from workstead._store import CHUNK_SIZE

_UNIX_SYSTEMS = (3, 19)  # the second is macOS
_ENCRYPTED, _UTF8_NAME = 0x1, 0x800
_DOS_DIRECTORY = 0x10
_DOS_TIMES = (1980, 1, 1, 0, 0, 0), (2107, 12, 31, 23, 59, 58)
_UNIX_TIME, _UNICODE_NAME = 0x5455, 0x7075
_ESCAPES = re.compile(rb"^[/\\]|^[A-Za-z]:[/\\]|(^|[/\\])\.\.([/\\]|\Z)")  # whichever slash the reader goes by


class _RawName(zipfile.ZipInfo):
    """A name that is not UTF-8 is stored as its bytes, as `zip` stores it. zipfile would refuse it."""

    def _encodeFilenameFlags(self) -> tuple[bytes, int]:
        try:
            return self.filename.encode(), self.flag_bits | _UTF8_NAME
        except UnicodeEncodeError:
            return self.filename.encode("utf-8", "surrogateescape"), self.flag_bits


def read_zip(path: bytes) -> Generator[Entry, None, None]:
    special = []
    with reading_archive(path), zipfile.ZipFile(os.fsdecode(path)) as archive:
        for member in archive.infolist():
            name = _name_of(member)
            mode = _mode_of(member, name)
            if member.flag_bits & _ENCRYPTED:
                raise zipfile.BadZipFile("it is encrypted")
            if stat.S_ISDIR(mode):
                yield Entry(name, mode, _time_of(member))
            elif stat.S_ISREG(mode) or stat.S_ISLNK(mode):
                yield Entry(name, mode, _time_of(member), member.file_size, _pieces(path, archive, member))
            else:
                special.append(name)
    warn_of_special_files(special)


def write_zip(file: IO[bytes], entries: Iterable[Entry]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        for entry in entries:
            if _ESCAPES.search(entry.name):
                raise InvalidArgumentError(
                    f"In a zip, the name {to_text(entry.name)!r} would lead outside it. Rename it, or export a tar."
                )
            is_directory, seconds = stat.S_ISDIR(entry.mode), entry.mtime_ns // 10**9
            local_time = min(max(time.localtime(seconds)[:6], _DOS_TIMES[0]), _DOS_TIMES[1])
            member = _RawName(to_text(entry.name) + "/" * is_directory, local_time)
            member.external_attr = entry.mode << 16 | _DOS_DIRECTORY * is_directory
            member.file_size = entry.size  # decides whether it needs zip64
            member.compress_type = zipfile.ZIP_DEFLATED if stat.S_ISREG(entry.mode) else zipfile.ZIP_STORED
            if -(2**31) <= seconds < 2**31:
                member.extra = struct.pack("<HHBi", _UNIX_TIME, 5, 1, seconds)
            with archive.open(member, "w") as content:
                content.writelines(entry.data)


def _name_of(member: zipfile.ZipInfo) -> bytes:
    from_unix = member.create_system in _UNIX_SYSTEMS
    # Without the flag zipfile reads code page 437, which is right for DOS. Unix tools store the name's own bytes.
    name = member.orig_filename.encode("cp437" if from_unix and not member.flag_bits & _UTF8_NAME else "utf-8")
    # Windows tools store a name in the machine's own code page, and its UTF-8 beside it with a checksum of the first.
    if not member.flag_bits & _UTF8_NAME:
        mark = struct.pack("<BI", 1, zlib.crc32(member.orig_filename.encode("cp437")))
        if (field := _extra(member, _UNICODE_NAME)).startswith(mark):
            name = field.removeprefix(mark) or name
    if _ESCAPES.search(name):
        raise escaping(name, "leads outside the archive")
    return name if from_unix else name.replace(b"\\", b"/")


def _mode_of(member: zipfile.ZipInfo, name: bytes) -> int:
    mode = member.external_attr >> 16 if member.create_system in _UNIX_SYSTEMS else 0
    if name.endswith(b"/"):
        return stat.S_IFDIR | (stat.S_IMODE(mode) if mode else 0o755)
    if stat.S_ISFIFO(mode) and member.file_size:  # what `zip` read from a pipe
        mode = stat.S_IMODE(mode)
    return mode if stat.S_IFMT(mode) else stat.S_IFREG | (mode or 0o644)


def _time_of(member: zipfile.ZipInfo) -> int:
    if len(field := _extra(member, _UNIX_TIME)) >= 5:
        flags, seconds = struct.unpack_from("<Bi", field)
        if flags & 1 and (seconds >= 0 or member.date_time[0] < 2038):
            return int(seconds) * 10**9
    return int(time.mktime((*member.date_time, 0, 0, -1))) * 10**9


def _extra(member: zipfile.ZipInfo, wanted: int) -> bytes:
    start = 0
    while start + 4 <= len(member.extra):
        tag, size = struct.unpack_from("<HH", member.extra, start)
        start += 4 + size
        if tag == wanted:
            return member.extra[start - size : start]
    return b""


def _pieces(path: bytes, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    with reading_archive(path), archive.open(member) as file:
        while piece := file.read(CHUNK_SIZE):
            yield piece
