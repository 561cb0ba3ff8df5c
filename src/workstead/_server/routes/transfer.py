"""Whole trees in and out, as tar, and a workspace's archive. No path of the host is ever named."""

import os
from collections.abc import AsyncGenerator, Iterator
from contextlib import AsyncExitStack, ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import parse_qs

from fastapi import Query, Request, Response

from workstead._errors import InvalidArgumentError
from workstead._fs.cautions import collecting_cautions
from workstead._fs.paths import to_bytes
from workstead._fs.transfer.exporting import entries_of
from workstead._fs.transfer.importing import import_entries
from workstead._fs.transfer.tar_format import read_tar, tar_pieces
from workstead._home.archives import archiving
from workstead._server.hosted import Hosted
from workstead._server.replies import Head, Streamed, warning_of
from workstead._server.routes.files import At, files_at, pieces_of
from workstead._server.visit import Visit, Visiting, workspace_router

router = workspace_router("files")

_PIECE = 1 << 20
_TAR, _GZIP = "application/x-tar", "application/gzip"

Place = Annotated[str, Query(description="In the workspace")]


def _raw(media_type: str) -> dict[str, Any]:
    return {"content": {media_type: {"schema": {"type": "string", "format": "binary"}}}}


def _path_in(request: Request) -> bytes:
    """As bytes, since a name need not be UTF-8."""
    query = parse_qs(request.scope["query_string"].decode("latin-1"), keep_blank_values=True, encoding="latin-1")
    return to_bytes(query.get("path", ["."])[-1].encode("latin-1"))


@router.post("/import", status_code=204, openapi_extra={"requestBody": _raw(_TAR)})
async def import_files(
    visit: Visiting,
    request: Request,
    path: Place = ".",
    single: Annotated[
        bool, Query(description="It holds one file, which becomes `path` unless that is a folder")
    ] = False,
) -> Response:
    """Unpacks a tar archive, plain or compressed, into a folder, as one step. One that is cut short changes nothing."""
    target = _path_in(request)
    async with visit.lease("write") as ws, AsyncExitStack() as held:
        held.push_async_callback(visit.service.turns.at_once, (resources := ExitStack()).close)
        upload = await visit.work(lambda: resources.enter_context(visit.service.layout.workbench()) / "upload")
        with upload.open("wb") as file:  # all of it first, so that a slow sender holds no thread
            async for piece in pieces_of(request):
                await visit.work(partial(file.write, piece))
        return await visit.work(lambda: _unpack(ws, upload, target, single))


def _unpack(ws: Hosted, upload: Path, path: bytes, single: bool) -> Response:
    try:
        with collecting_cautions() as cautions, ws._ledger.writing_at_length("import", path) as view:
            import_entries(view, read_tar(bytes(upload)), path, single, None)
    except InvalidArgumentError as error:
        raise InvalidArgumentError(str(error).replace(str(upload), "The body")) from None
    return Response(status_code=204, headers=warning_of(cautions))


@router.get("/export", response_class=Response, responses={200: _raw(_TAR)})
async def export_files(visit: Visiting, request: Request, path: Place = ".", at: At = None) -> Response:
    """A tar archive of one revision. For a folder, the first entry is `.`, the folder itself."""
    source = _path_in(request)

    def begin(ws: Hosted) -> tuple[Head, Iterator[bytes]]:
        view = files_at(ws, at)._door.reading()
        with collecting_cautions() as cautions:
            # Listed first, since a file that may not be read can be reported only before the answer begins.
            entries = list(entries_of(view, top := view.locate(source), os.path.basename(top.given)))

        def pieces(pinned: object) -> Iterator[bytes]:
            yield from tar_pieces(entries)

        return Head(200, {"content-type": _TAR} | warning_of(cautions)), pieces(view)

    async def parts() -> AsyncGenerator[Head | bytes, None]:
        async with visit.lease("read") as ws:
            head, pieces = await visit.work(lambda: begin(ws))
            yield head
            while piece := await _some(visit, pieces):
                yield piece

    return Streamed(parts())


@router.get("/archive", response_class=Response, responses={200: _raw(_GZIP)})
async def archive_workspace(visit: Visiting) -> Response:
    """The workspace with its history and settings, as `workstead archive` writes it. It takes an admin's token."""
    visit.require("admin")

    async def parts() -> AsyncGenerator[Head | bytes, None]:
        made = archiving(visit.service.layout, visit.name, "a client", visit.occupant.actor)
        pieces = await visit.work(made.__enter__)  # if this is cancelled, the collector closes it
        try:
            yield Head(200, {"content-type": _GZIP})
            while piece := await _some(visit, pieces):
                yield piece
        finally:  # on record even if it was cut short, since some of it has left
            await visit.service.turns.at_once(lambda: made.__exit__(None, None, None))

    return Streamed(parts())


async def _some(visit: Visit, pieces: Iterator[bytes]) -> bytes:
    """Enough to be worth a thread's time. Empty at the end."""

    def gather() -> bytes:
        held = bytearray()
        while len(held) < _PIECE and (piece := next(pieces, None)) is not None:
            held += piece
        return bytes(held)

    return await visit.work(gather)
