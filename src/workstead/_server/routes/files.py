"""Files as raw bytes, streamed both ways, and folders a page at a time."""

import hashlib
import heapq
import re
from collections.abc import AsyncGenerator, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from typing import IO, Annotated, Any, Literal
from urllib.parse import unquote_to_bytes

from fastapi import Header, Query, Request, Response
from starlette.convertors import PathConvertor, register_url_convertor

from workstead._fs.files import Files, Stat, stat_of
from workstead._fs.paths import to_text
from workstead._fs.streams import version_to_write
from workstead._server.headers import header
from workstead._server.hosted import Hosted
from workstead._server.replies import Head, Streamed, reply
from workstead._server.visit import Visit, Visiting, workspace_router
from workstead._wire.failures import refusal

router = workspace_router("files")

_PIECE = 1 << 20
_RANGE = re.compile(r"bytes=(\d{0,18})-(\d{0,18})")
_BYTES = "application/octet-stream"
_RAW: dict[str, Any] = {"content": {_BYTES: {"schema": {"type": "string", "format": "binary"}}}}
_UNMET = {
    "Content-Range": "Send the whole file, or add to its end with ?mode=a.",
    "Content-Encoding": "Send the bytes as they are to be stored.",
    "If-Match": "Leave it out, or use the edit tool, which checks what it replaces.",
    "If-Unmodified-Since": "Leave it out, or use the edit tool, which checks what it replaces.",
    "If-None-Match": "To refuse a file that exists, use ?mode=x.",
}

At = Annotated[str | None, Query(description="A point in history: a step's id, or a snapshot's id or label")]


class _AnyPath(PathConvertor):
    regex = "(?s:.*)"  # a name may hold a newline


register_url_convertor("anything", _AnyPath())


@dataclass(frozen=True)
class Entry:
    name: str
    stat: Stat  # of a link itself


@dataclass(frozen=True)
class Entries:
    items: list[Entry]
    next: str | None  # the `after` of the next page


def files_at(ws: Hosted, point: str | None) -> Files:
    return ws.fs if point is None else ws.history.at(point)


def _path_in(request: Request) -> bytes:
    """As bytes, since a name need not be UTF-8."""
    return unquote_to_bytes(request.scope["raw_path"]).split(b"/", 6)[6]


@router.get("/files/{path:anything}", response_class=Response, responses={200: _RAW, 206: _RAW})
async def read_file(
    visit: Visiting,
    request: Request,
    path: str,
    at: At = None,
    range: Annotated[str | None, Header(description="One range of bytes")] = None,
    if_match: Annotated[str | None, Header(description="An earlier ETag: 412 if the file has changed")] = None,
    if_range: Annotated[str | None, Header(description="An earlier ETag: the whole file if it has changed")] = None,
) -> Response:
    """The file as it is when the request begins. A path is relative to /workspace, or absolute after a second slash."""
    return await download(visit, lambda ws: files_at(ws, at), _path_in(request), range, if_match, if_range)


async def download(
    visit: Visit,
    files_of: Callable[[Hosted], Files],
    path: bytes,
    range: str | None,
    if_match: str | None,
    if_range: str | None,
) -> Response:
    async with AsyncExitStack() as held:
        ws = await held.enter_async_context(visit.lease("read", up_to_date=False))
        file, head, first, left = await visit.work(lambda: _begin(files_of(ws), path, range, if_match, if_range))
        if not left:
            return Response(first, head.status, head.headers)
        held.callback(file.close)
        return Streamed(_rest(visit, held.pop_all(), file, head, first, left))


def _begin(
    fs: Files, path: bytes, asked: str | None, if_match: str | None, if_range: str | None
) -> tuple[IO[bytes], Head, bytes, int]:
    """Opens it and reads the first piece, which for most files is all. Returns how many bytes are left too."""
    file = fs.open(path, "rb")
    try:
        node = file.raw._node  # type: ignore[attr-defined]
        tag = f'"{hashlib.sha256(b"%d %d %s" % (node.size, node.mtime_ns, node.content)).hexdigest()[:32]}"'
        if if_match not in (None, "*", tag):
            raise refusal("changed", f"{to_text(path)} has changed since it was opened. Open it again.")
        span = _span(asked, node.size) if if_range in (None, tag) else None
        headers = {"content-type": _BYTES, "accept-ranges": "bytes", "etag": tag}
        headers["workstead-size"] = str(node.size)  # a proxy may drop Content-Length
        start, end = span or (0, node.size)
        if span:
            headers["content-range"] = f"bytes {start}-{end - 1}/{node.size}"
        file.seek(start)
        first = _read(file, end - start)
    except BaseException:
        file.close()
        raise
    if not (left := end - start - len(first)):
        file.close()
    return file, Head(206 if span else 200, headers | {"content-length": str(end - start)}), first, left


def _span(asked: str | None, size: int) -> tuple[int, int] | None:
    """None for the whole file, which is also HTTP's answer to a range that is not understood."""
    if not (match := _RANGE.fullmatch(asked or "")) or not any(match.groups()):
        return None
    if not match[1]:
        start, end = max(0, size - int(match[2])), size
    elif match[2] and int(match[2]) < int(match[1]):
        return None
    else:
        start, end = int(match[1]), min(size, int(match[2] or size) + 1)
    if start >= end:
        raise refusal("bad_range", f"The file has {size:,} bytes, and none of them is in that range.")
    return start, end


def _read(file: IO[bytes], left: int) -> bytes:
    if len(piece := file.read(min(left, _PIECE))) < min(left, _PIECE):  # in /tmp, which has no versions
        raise refusal("changed", "The file was cut short while it was being read. Read it again.")
    return piece


async def _rest(
    visit: Visit, held: AsyncExitStack, file: IO[bytes], head: Head, first: bytes, left: int
) -> AsyncGenerator[Head | bytes, None]:
    async with held:
        yield head
        yield first
        while left:
            piece = await visit.work(partial(_read, file, left))
            left -= len(piece)
            yield piece


@router.put("/files/{path:anything}", status_code=204, openapi_extra={"requestBody": _RAW})
async def write_file(
    visit: Visiting,
    request: Request,
    path: str,
    mode: Annotated[Literal["w", "a", "x"], Query(description="Replace, append, or refuse one that exists")] = "w",
    version: Annotated[str | None, Query(description="From `writable`: replacing any other gets a notice")] = None,
) -> Response:
    """One step, which makes parents. Outside /tmp, an upload that is cut short changes nothing."""
    _refuse_unmet(request)
    async with visit.lease("write", up_to_date=False) as ws:
        name, pieces = _path_in(request), pieces_of(request)
        piece = await anext(pieces, b"")
        if len(piece) < _PIECE and mode == "w" and version is None:
            await visit.work(lambda: ws.fs.write_bytes(name, piece))
            return Response(status_code=204)
        file = await visit.work(lambda: ws.fs.open(name, f"{mode}b"))
        try:
            if mode == "w" and version is not None:
                file.raw.version = version  # type: ignore[attr-defined]
            while piece:
                await visit.work(partial(file.write, piece))
                piece = await anext(pieces, b"")
        except BaseException as error:
            await visit.service.turns.at_once(partial(file.__exit__, type(error), error, None))
            raise
        await visit.service.turns.at_once(file.close)
    return Response(status_code=204)


def _refuse_unmet(request: Request) -> None:
    """Ignoring one would lose data: a resumed upload would replace the file with its last part, for instance."""
    for name, instead in _UNMET.items():
        if header(request.scope, name.lower().encode(), "identity") != "identity":
            raise refusal("invalid_argument", f"A change to a file cannot have {name}. {instead}")


@router.get("/writable/{path:anything}", status_code=204)
async def check_writable(visit: Visiting, request: Request, path: str, mode: Literal["w", "a", "x"] = "w") -> Response:
    """The error that an upload would meet at its start, if any, outside /tmp. It changes nothing."""
    version = await visit.do("write", lambda ws: version_to_write(ws._ledger, _path_in(request), mode))
    return Response(status_code=204, headers={"workstead-version": version} if version else {})


async def pieces_of(request: Request) -> AsyncGenerator[bytes, None]:
    """The body, in pieces that are worth a thread's time. Only the last is smaller."""
    held = bytearray()
    async for data in request.stream():
        held += data
        if len(held) >= _PIECE:
            yield bytes(held)
            held.clear()
    if held:
        yield bytes(held)


@router.delete("/files/{path:anything}", status_code=204)
async def remove_file(visit: Visiting, request: Request, path: str, recursive: bool = False) -> Response:
    _refuse_unmet(request)
    await visit.do("write", lambda ws: ws.fs.remove(_path_in(request), recursive))
    return Response(status_code=204)


@router.get("/entries/{path:anything}", response_model=Entries)
async def list_folder(
    visit: Visiting,
    request: Request,
    path: str,
    at: At = None,
    after: Annotated[str, Query(description="The `next` of the page before")] = "",
    limit: Annotated[int, Query(ge=1, le=100_000)] = 1000,
) -> Response:
    """A folder's entries, by name."""

    def page(ws: Hosted) -> Response:
        view, last = files_at(ws, at)._door.reading(), unquote_to_bytes(after)
        children = (each for each in view.children(view.locate(_path_in(request) or b".")) if each.name > last)
        found = heapq.nsmallest(limit + 1, children, key=lambda child: child.name)
        cursor = "".join(f"%{byte:02x}" for byte in found[limit - 1].name) if len(found) > limit else None
        return reply(Entries([Entry(to_text(each.name), stat_of(each.node)) for each in found[:limit]], cursor))

    return await visit.do("read", page)
