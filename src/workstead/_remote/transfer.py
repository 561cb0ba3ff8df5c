"""Imports, exports and archives. The paths and URLs are this process's, and the server sees only a stream."""

import io
import os
import posixpath
import stat
import zlib
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any

from workstead._errors import BusyError
from workstead._fs.files import HostPath, Progress
from workstead._fs.guard import HomeGuard
from workstead._fs.transfer.entries import Entry, reported
from workstead._fs.transfer.exporting import write_entries
from workstead._fs.transfer.importing import link_target, opened_source
from workstead._fs.transfer.tar_format import read_tar, tar_pieces
from workstead._home.archives import save
from workstead._home.compression import _GZIP
from workstead._home.layout import Layout
from workstead._home.names import Name
from workstead._remote.link import Link

if TYPE_CHECKING:
    from workstead._remote.files import RemoteFiles

_PIECE = 1 << 18


def import_from(
    link: Link, source: HostPath, path: bytes, progress: Progress | None, options: Mapping[str, Any]
) -> None:
    with opened_source(source, options, _guard()) as (read, is_single):

        def body() -> Iterator[bytes]:
            held, size = bytearray(), 0
            with closing(read()) as entries:
                for piece in tar_pieces(map(_with_its_target_checked, reported(entries, progress)), "imported"):
                    link.require_room(size := size + len(piece))
                    held += piece
                    if len(held) >= _PIECE:
                        yield bytes(held)
                        held.clear()
            yield bytes(held)

        query = {"path": path, "single": is_single}
        link.tell("POST", "/import", body, query=query, headers={"content-type": "application/x-tar"})


def export_to(fs: "RemoteFiles", destination: HostPath, path: bytes, progress: Progress | None) -> None:
    response = fs._link.send("GET", "/export", query={"path": path, **fs._query}, stream=True)
    with closing(response), closing(read_tar(b"The export", _Body(fs._link.pieces(response)))) as entries:
        write_entries(_with_links_filled_in(fs, path, entries), destination, os.path.basename(path), _guard(), progress)


def archive(link: Link, destination: str, options: Mapping[str, Any]) -> None:
    def pieces() -> Iterator[bytes]:
        """Checked on the way, since a proxy may end an answer tidily when the server has cut it short."""
        unpacker = zlib.decompressobj(_GZIP)
        with suppress(zlib.error):
            for piece in link.pieces(link.send("GET", "/archive", stream=True)):
                yield piece
                while piece and not unpacker.eof:
                    unpacker.decompress(piece, _PIECE)
                    piece = unpacker.unconsumed_tail
            unpacker.flush()
        if not unpacker.eof:
            raise link.connection.lost("its answer was not a whole archive")

    save(Layout(None), pieces(), destination, options)


def _guard() -> HomeGuard:
    """This machine may have a home of its own."""
    return HomeGuard(Layout(None).folder(Name("none", "none")))


def _with_its_target_checked(entry: Entry) -> Entry:
    is_link = stat.S_ISLNK(entry.mode) and entry.same_as is None
    return entry._replace(data=[link_target(entry)]) if is_link else entry


def _with_links_filled_in(fs: "RemoteFiles", top: bytes, entries: Iterable[Entry]) -> Iterator[Entry]:
    """In tar a hard link has no content, but a zip needs it, and so does a file system that has no hard links."""
    firsts: dict[bytes, Entry] = {}

    def content(entry: Entry) -> Generator[bytes, None, None]:
        with fs.open(path := posixpath.join(top, entry.name), "rb") as file:
            if ((now := fs.stat(path)).size, now.mtime_ns) != (entry.size, entry.mtime_ns):
                raise BusyError(f"{os.fsdecode(path)} changed while it was exported. Try again when it is complete.")
            yield from iter(lambda: file.read(_PIECE), b"")

    for entry in entries:
        if entry.same_as is None:
            firsts[entry.name] = entry._replace(data=entry.data if stat.S_ISLNK(entry.mode) else ())
            yield entry
        else:
            twin = firsts[entry.same_as]._replace(name=entry.name, same_as=entry.same_as)
            yield twin if twin.data else twin._replace(data=content(twin))


class _Body(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = pieces
        self._held = io.BytesIO()

    def read(self, size: int = -1) -> bytes:
        while not (data := self._held.read(size)) and (piece := next(self._pieces, None)) is not None:
            self._held = io.BytesIO(piece)
        return data
