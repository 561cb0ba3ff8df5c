"""Parts: gzipped streams of changes. Joined end to end they are a part again, so compaction need not read them."""

import gzip
import io
import json
import tempfile
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import IO

import msgpack

from workstead._errors import FormatError
from workstead._fleet import heads
from workstead._fleet.heads import Head
from workstead._fleet.tenure import Tenure
from workstead._store.changes import Change

_IN_MEMORY = 1 << 20
_AT_ONCE = 8


def scratch_file(folder: Path) -> IO[bytes]:
    return tempfile.SpooledTemporaryFile(_IN_MEMORY, dir=str(folder))


def write(file: IO[bytes], changes: Iterable[Change]) -> int:
    """Returns their weight."""
    with gzip.GzipFile("", "wb", 1, file, mtime=0) as packed:
        return sum(packed.write(msgpack.packb(change)) for change in changes)


def compacted(tenure: Tenure, head: Head) -> dict[str, int]:
    """The parts in its manifest, in order, with their sizes."""
    if head.manifest is None:
        return {}
    found = tenure.bucket.get(tenure.key_of(head.manifest))
    try:
        return dict(json.loads(found.content if found else b""))
    except (ValueError, TypeError):
        raise _damaged(tenure, head.manifest) from None


def sizes(tenure: Tenure) -> dict[str, int]:
    """Of every object in its folder, whether the head names it or not."""
    return {each.key.rpartition("/")[2]: each.size for each in tenure.bucket.list(heads.folder_of(tenure.name))}


def downloaded(
    tenure: Tenure, parts: Iterable[tuple[str, int | None]], folder: Path, at_hand: Path | None = None
) -> Iterator[IO[bytes]]:
    """In order, with the next few on their way. Each has its size, if that is known. `at_hand` may have copies."""

    def download(part: str, size: int | None) -> IO[bytes]:
        with suppress(FileNotFoundError):
            if at_hand and (at_hand / part).stat().st_size == size:
                return (at_hand / part).open("rb")
        if not tenure.bucket.download(tenure.key_of(part), file := scratch_file(folder), size):
            raise _damaged(tenure, part)
        return file

    with ThreadPoolExecutor(_AT_ONCE, "workstead-download") as threads:
        waiting, coming = iter(parts), deque[Future[IO[bytes]]]()
        while True:
            while len(coming) < _AT_ONCE and (part := next(waiting, None)):
                coming.append(threads.submit(download, *part))
            if not coming:
                return
            with closing(coming.popleft().result()) as file:
                yield file


def changes_in(tenure: Tenure, folder: Path) -> Iterator[Change]:
    """All that make up the workspace, oldest first."""
    head = tenure.head
    known = sizes(tenure) if head.recent else {}
    parts = [*compacted(tenure, head).items(), *((part, known.get(part)) for part in head.recent)]
    for (part, size), file in zip(parts, downloaded(tenure, parts, folder), strict=True):
        if file.seek(0, io.SEEK_END) != size:  # gzip would not notice that whole parts were missing from a joined one
            raise _damaged(tenure, part)
        yield from _read(tenure, part, file)
    yield from _read(tenure, "head", io.BytesIO(head.tail))


def _read(tenure: Tenure, part: str, file: IO[bytes]) -> Iterator[Change]:
    file.seek(0)
    try:
        with gzip.GzipFile("", "rb", fileobj=file) as packed:
            yield from msgpack.Unpacker(packed, max_buffer_size=0, read_size=1 << 18)
    except (gzip.BadGzipFile, EOFError, zlib.error, ValueError):
        raise _damaged(tenure, part) from None


def _damaged(tenure: Tenure, part: str) -> FormatError:
    return FormatError(f"The copy of {tenure.name} in the bucket is damaged, at {part}. Restore a backup.")
