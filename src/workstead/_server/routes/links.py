"""Publish a file, and serve it to whoever has its link."""

import os
import re
import time
from collections.abc import AsyncGenerator
from functools import partial
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Header, Request, Response
from pydantic import Field

from workstead._home.links import Links
from workstead._home.names import Name
from workstead._home.publishing import disposition, media_type
from workstead._server.replies import Head, Streamed, reply
from workstead._server.routes.files import _PIECE, _RAW, _span
from workstead._server.service import Service
from workstead._server.signing import is_signed
from workstead._server.visit import WORKSPACE, Body, NamePart, Visiting
from workstead._wire.failures import refusal

router = APIRouter(tags=["links"])

_DIGEST = re.compile(r"[0-9a-f]{64}")
# Without allow-same-origin, a page has an origin of its own that matches no other. It can load only what it holds.
_SANDBOX = (
    "sandbox allow-scripts allow-downloads; default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval' blob: data:; "
    "style-src 'unsafe-inline' data:; img-src data: blob:; font-src data:; media-src 'self' data: blob:; "
    "form-action 'none'; base-uri 'none'"
)
_FOR_PDF = "script-src 'none'"  # some browsers' viewers do not start in a sandbox


class Publishing(Body):
    path: str
    expires: float = Field(default=3600, description="Seconds, up to a week")


@router.post(f"{WORKSPACE}/publish", response_model=str)
async def publish_file(visit: Visiting, body: Publishing) -> Response:
    """A URL for the file as it is now, which needs no token. Needs a token that may: write."""
    return reply(await visit.do("write", lambda ws: ws.publish(body.path, body.expires)))


@router.head("/links/{project}/{name}/{digest}/{filename}", include_in_schema=False)
@router.get(
    "/links/{project}/{name}/{digest}/{filename}",
    response_class=Response,
    responses={200: _RAW, 206: _RAW},
    openapi_extra={"security": []},
)
async def follow_link(
    request: Request,
    project: NamePart,
    name: NamePart,
    digest: str,
    filename: str,
    expires: int = 0,
    signature: str = "",
    range: Annotated[str | None, Header(description="One range of bytes")] = None,
) -> Response:
    """What `publish` returns. It wakes no workspace."""
    service: Service = request.app.state.service
    links = Links(service.layout, Name.parse(f"{project}/{name}"))
    key = links.key_if_any()
    if not (key and _DIGEST.fullmatch(digest) and is_signed(signature, key, digest, filename, expires)):
        raise _gone()
    if expires <= time.time():
        raise _gone()
    service.rates.take(f"links of {links.name}")
    kind = media_type(filename)
    headers = {
        "content-type": kind,
        "content-disposition": disposition(filename, inline=True),
        "content-security-policy": _FOR_PDF if kind == "application/pdf" else _SANDBOX,
        "referrer-policy": "no-referrer",
        "x-robots-tag": "noindex",
        "accept-ranges": "bytes",
        "etag": f'"{digest}"',
    }
    return Streamed(_content(service, project, links.folder / digest, headers, range, request.method == "HEAD"))


def _gone() -> Exception:
    return refusal("not_found", "This link has expired, is incomplete, or its workspace is gone. Ask for a new one.")


async def _content(
    service: Service, project: str, path: Path, headers: dict[str, str], asked: str | None, only_head: bool
) -> AsyncGenerator[Head | bytes, None]:
    try:
        file = path.open("rb", buffering=0)
    except FileNotFoundError:
        raise _gone() from None
    with file:
        size = os.fstat(file.fileno()).st_size
        start, end = (span := _span(asked, size)) or (0, size)
        if span:
            headers["content-range"] = f"bytes {start}-{end - 1}/{size}"
        yield Head(206 if span else 200, headers | {"content-length": str(end - start)})
        file.seek(start)
        # A queue of their own, so that a popular link does not hold up the project's agents.
        while not only_head and (
            piece := await service.turns.take(f"links of {project}", partial(file.read, min(_PIECE, end - file.tell())))
        ):
            yield piece
