"""The content of files, and whether the sandbox is running."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response
from pydantic import BaseModel

from workstead._fs.files import Files
from workstead._fs.paths import to_bytes
from workstead._server.e2b.access import Inside
from workstead._server.e2b.failures import E2bError, unsupported
from workstead._server.e2b.paths import absolute
from workstead._server.e2b.uploads import Form, Gunzip, Upload
from workstead._server.hosted import Hosted
from workstead._server.replies import reply
from workstead._server.routes.files import download, pieces_of

router = APIRouter()


class Where(BaseModel):
    path: str = ""
    # These have been checked by now.
    username: str | None = None
    signature: str | None = None
    signature_expiration: str | None = None


@router.get("/health")
async def check_running(call: Inside) -> Response:
    return Response(status_code=204)


def _up_to_date(ws: Hosted) -> Files:
    ws.history.checkpoint()  # on E2B, what a command has written so far is there
    return ws.fs


@router.get("/files")
async def read_file(call: Inside, request: Request, where: Annotated[Where, Query()]) -> Response:
    conditions = map(request.headers.get, ("range", "if-match", "if-range"))
    return await download(call, _up_to_date, to_bytes(absolute(where.path)), *conditions)


@router.post("/files")
async def write_files(
    call: Inside,
    request: Request,
    where: Annotated[Where, Query()],
    content_type: Annotated[str, Header()] = "",
    content_encoding: Annotated[str, Header()] = "identity",
) -> Response:
    if any(name.startswith("x-metadata-") for name in request.headers):
        raise unsupported("metadata on files", "Extended attributes are not kept, so nothing was written.")
    if content_encoding not in ("identity", "gzip"):
        raise E2bError(400, "Content-Encoding is gzip, or absent.")
    gunzip = Gunzip(call.service.settings.max_upload) if content_encoding == "gzip" else None

    def feed(data: bytes) -> None:
        for piece in gunzip.pieces(data) if gunzip else [data]:
            upload.feed(piece)

    def finish() -> None:
        if gunzip:
            gunzip.finish()
        upload.finish()

    async with call.lease("write", up_to_date=False) as ws:
        fs = await call.work(lambda: _up_to_date(ws))
        is_form = content_type.lower().startswith("multipart/form-data")
        upload = Form(fs, where.path, content_type) if is_form else Upload(fs, where.path)
        try:
            async for data in pieces_of(request):
                await call.work(partial(feed, data))
            await call.work(finish)
        except BaseException as error:
            await call.service.turns.at_once(partial(upload.abandon, error))
            raise
    return reply(upload.written)
