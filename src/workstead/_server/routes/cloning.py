"""Artifacts over git's smart HTTP, for reading only. Git sends a token as a password, so these routes check it."""

import zlib
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, TypeVar

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute

from workstead._audit.direct import record_directly
from workstead._audit.log import Log
from workstead._errors import Error, InvalidArgumentError
from workstead._git.artifacts.project import Project, checked_name
from workstead._git.artifacts.uploading import Fetch, Uploader, complaint
from workstead._git.forms import ARTIFACT_SCHEME
from workstead._home.names import Name
from workstead._server.previews.messages import secret_in
from workstead._server.replies import Head, Streamed, failed, failure_of
from workstead._server.service import Service
from workstead._server.tokens import is_root, require_reach
from workstead._server.visit import NamePart
from workstead._wire.failures import refusal

_T = TypeVar("_T")

LOG = "artifacts.git"  # no workspace takes part, so the project has a log of this name
_LARGEST_REQUEST = 8 << 20
_GZIP = 31


class _ForGit(APIRoute):
    """Git shows an error's text only if it is plain, and asks for a password only when it is challenged."""

    def get_route_handler(self) -> Callable[[Request], Any]:
        handle: Callable[[Request], Awaitable[Response]] = super().get_route_handler()

        async def explained(request: Request) -> Response:
            try:
                return await handle(request)
            except (Error, OSError) as error:
                answer = failed(error, home := request.app.state.service.home.path)
                if request.headers.get("user-agent", "").lower().startswith(("git/", "jgit/")):
                    answer = Response(failure_of(error, home)[1].message, answer.status_code, media_type="text/plain")
                if answer.status_code == 401 and "sec-fetch-mode" not in request.headers:  # a browser would keep it
                    answer.headers["www-authenticate"] = 'Basic realm="Workstead"'
                return answer

        return explained


router = APIRouter(prefix="/git/{project}/{artifact}.git", tags=["links"], route_class=_ForGit)


def _of_type(kind: str) -> dict[int | str, Any]:
    return {200: {"content": {f"application/x-git-upload-pack-{kind}": {}}}}


class _Reader:
    """Whoever has a token that reaches the whole project."""

    def __init__(self, request: Request, project: str, artifact: str) -> None:
        self.service: Service = request.app.state.service
        self._secret = secret_in(request.headers.get("authorization", ""))
        if not self._secret:
            raise refusal("unauthorized", "Give a token as the password, with any user name, or as a bearer token.")
        request.scope["token"] = self._token = self.service.tokens.recognise(self._secret)
        if not is_root(self._token):
            self.service.rates.take(self._token.id)
        require_reach(self._token, project)
        self._artifacts = Project(self.service.home.path, project)
        self._project = project
        self._name = checked_name(artifact)

    async def work(self, work: Callable[[], _T]) -> _T:
        def explained() -> _T:
            with self._artifacts.explaining(self._name):
                return work()

        self.service.tokens.recognise(self._secret)  # a stream may outlast it
        return await self.service.turns.take(self._project, explained)

    def open(self, held: ExitStack) -> Uploader:
        return Uploader(held.enter_context(self._artifacts.open(self._name)))

    def record(self, verb: str, outcome: str, detail: str) -> None:
        self._artifacts.require_present(self._name)
        log = Log(self.service.home.path, str(name := Name(self._project, LOG)))
        record_directly(log, self._token.name, f"artifact_{verb}", ARTIFACT_SCHEME + self._name, outcome, detail)
        self.service.layout.share_files_of(name)

    async def refuse_push(self) -> Error:
        await self.work(partial(self.record, "push", "denied", "over HTTP"))
        return refusal("forbidden", "Artifacts are read-only over HTTP. Push from a workspace, with `artifacts push`.")


@router.get("/info/refs", response_class=Response, responses=_of_type("advertisement"))
async def list_refs(request: Request, project: NamePart, artifact: NamePart, service: str = "") -> Response:
    """The start of `git clone URL/git/PROJECT/ARTIFACT.git`. The token may be Basic's password."""
    reader = _Reader(request, project, artifact)
    if service == "git-receive-pack":
        raise await reader.refuse_push()
    if service != "git-upload-pack":
        raise InvalidArgumentError("This is git's smart protocol: give service=git-upload-pack, or use `git clone`.")

    def advertise() -> bytes:
        with ExitStack() as held:
            listing = reader.open(held).advertisement()
        reader.record("refs", "ok", "over HTTP")
        return listing

    return Response(await reader.work(advertise), media_type="application/x-git-upload-pack-advertisement")


@router.post("/git-upload-pack", response_class=Response, responses=_of_type("result"))
async def fetch_pack(request: Request, project: NamePart, artifact: NamePart) -> Response:
    """The rest of a clone or a fetch."""
    reader, body = _Reader(request, project, artifact), await _body_of(request)
    return Streamed(_upload(reader, await reader.work(partial(Fetch.parse, body))))


@router.post("/git-receive-pack", include_in_schema=False)
async def refuse_push(request: Request, project: NamePart, artifact: NamePart) -> Response:
    raise await _Reader(request, project, artifact).refuse_push()


async def _body_of(request: Request) -> bytes:
    body = await request.body()
    if request.headers.get("content-encoding") in ("gzip", "x-gzip"):
        try:
            body = zlib.decompressobj(_GZIP).decompress(body, _LARGEST_REQUEST + 1)
        except zlib.error:
            raise InvalidArgumentError("The body is not gzip, as its Content-Encoding says. Send it again.") from None
    if len(body) > _LARGEST_REQUEST:
        raise refusal("too_large", f"A fetch may ask with {_LARGEST_REQUEST:,} bytes at most. Fetch fewer refs.")
    return body


async def _upload(reader: _Reader, fetch: Fetch) -> AsyncGenerator[Head | bytes, None]:
    verb = "fetch" if fetch.haves or fetch.shallow else "clone"
    head = Head(200, {"content-type": "application/x-git-upload-pack-result", "x-accel-buffering": "no"})
    held = ExitStack()
    with held:
        uploader = await reader.work(partial(reader.open, held))
        if unknown := await reader.work(partial(uploader.unknown_among, fetch.wants)):
            why = f"{unknown.decode()} is on no branch or tag of this artifact"
            await reader.work(partial(reader.record, verb, "denied", f"over HTTP: {why}"))
            yield head
            yield complaint(why, in_pack=False)
            return
        lines, shas = await reader.work(partial(uploader.negotiate, fetch))
        if shas is not None:  # before any of it leaves
            detail = f"over HTTP: {len(shas)} objects, for {b' '.join(dict.fromkeys(fetch.wants)).decode()}"
            await reader.work(partial(reader.record, verb, "ok", detail))
        yield head
        yield lines
        pieces = iter(()) if shas is None else uploader.pack(shas, fetch.has_bands)
        try:
            while piece := await reader.work(partial(next, pieces, b"")):
                yield piece
        except Error as error:  # either way the pack lacks its checksum, so it cannot pass for whole
            if fetch.has_bands:
                yield complaint(str(error), in_pack=True)
