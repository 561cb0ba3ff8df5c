"""What every source yields and every destination takes."""

import errno
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from workstead._errors import Error, InvalidArgumentError, file_error
from workstead._fs.cautions import caution
from workstead._fs.ledger import name_some
from workstead._fs.paths import to_text

Progress = Callable[[int, int], None]  # entries and bytes so far

_ARCHIVE_KINDS = {
    b".tar": "tar",
    b".tar.gz": "gz",
    b".tgz": "gz",
    b".tar.bz2": "bz2",
    b".tar.xz": "xz",
    b".zip": "zip",
}


class Entry(NamedTuple):
    """One name in a folder or an archive. Its `data` can be read until the next entry is asked for."""

    name: bytes  # relative to the top, which is itself "."
    mode: int  # type and permission bits
    mtime_ns: int
    size: int = 0
    data: Iterable[bytes] = ()  # a file's content, or a link's target
    same_as: bytes | None = None  # the earlier entry of which this is a hard link


def archive_kind(name: bytes) -> str | None:
    return next((kind for ending, kind in _ARCHIVE_KINDS.items() if name.lower().endswith(ending)), None)


def reported(entries: Iterable[Entry], progress: Progress | None) -> Iterator[Entry]:
    """The same entries, telling `progress` of each, and of each piece of a large one."""
    if progress is None:
        yield from entries
        return
    count = size = 0

    def measured(pieces: Iterable[bytes]) -> Iterator[bytes]:
        nonlocal size
        for piece in pieces:
            size += len(piece)
            progress(count, size)
            yield piece

    for entry in entries:
        yield entry._replace(data=measured(entry.data))
        count += entry.name != b"."
        progress(count, size)


def escaping(name: bytes, how: str) -> OSError:
    return file_error(errno.EACCES, name, f"this entry {how}, so nothing was imported")


def warn_of_special_files(names: list[bytes]) -> None:
    if names:
        caution(f"FIFOs, sockets and devices cannot be copied. Left out: {name_some(names)}")


@contextmanager
def reading_archive(path: bytes) -> Iterator[None]:
    """Turn whatever a parser or a decompressor raises into one error. The host's own failures pass."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # EINVAL: a seek to a bad offset
            raise
        reason = str(error).partition(":\n")[0] or "it ends early"  # tarfile goes on to list each format that it tried
        raise InvalidArgumentError(
            f"{to_text(path)} cannot be read as an archive: {reason}. Nothing was imported. "
            "If it is damaged or incomplete, get it again; otherwise unpack it and import the folder."
        ) from None
