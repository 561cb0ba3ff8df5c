"""`filesystem.Filesystem`: all but the content of files."""

import asyncio
import posixpath
import secrets
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import NonNegativeInt

from workstead._fs.paths import to_bytes
from workstead._server import replies
from workstead._server.e2b.access import Call, Inside
from workstead._server.e2b.entries import entries_in, entry_at, folder_at
from workstead._server.e2b.failures import E2bError, not_running
from workstead._server.e2b.paths import absolute
from workstead._server.e2b.protocol import Message, Messages, only_message, streamed, timeout_of
from workstead._server.e2b.watching import Watcher
from workstead._server.hosted import Hosted
from workstead._server.replies import reply
from workstead._wire.calls import Need

router = APIRouter(prefix="/filesystem.Filesystem")

_LOOK_SECONDS = 0.2
_MOST_WATCHERS = 128


class AtPath(Message):
    path: str = ""


class Listing(AtPath):
    depth: NonNegativeInt = 1


class Moving(Message):
    source: str = ""
    destination: str = ""


class Watching(AtPath):
    recursive: bool = False
    include_entry: bool = False
    allow_network_mounts: bool = False


class OfWatcher(Message):
    watcher_id: str = ""


async def _answer(call: Call, need: Need, work: Callable[[Hosted], dict[str, Any]]) -> Response:
    def up_to_date(ws: Hosted) -> Response:
        ws.history.checkpoint()  # on E2B, what a command has written so far is there
        return reply(work(ws))

    return await call.do(need, up_to_date)


def _entry(ws: Hosted, path: str) -> dict[str, Any]:
    try:
        return {"entry": entry_at(ws._ledger.reading(), to_bytes(path))}
    except NotADirectoryError:
        raise E2bError(404, f"No such file or directory: {path}") from None


@router.post("/Stat")
async def stat_path(call: Inside, body: AtPath) -> Response:
    return await _answer(call, "read", lambda ws: _entry(ws, absolute(body.path)))


@router.post("/ListDir")
async def list_folder(call: Inside, body: Listing) -> Response:
    def listing(ws: Hosted) -> dict[str, Any]:
        return {"entries": list(entries_in(ws._ledger.reading(), to_bytes(absolute(body.path)), body.depth or 1))}

    return await _answer(call, "read", listing)


@router.post("/MakeDir")
async def make_folder(call: Inside, body: AtPath) -> Response:
    def make(ws: Hosted) -> dict[str, Any]:
        try:
            ws.fs.mkdir(path := absolute(body.path), parents=True)
        except FileExistsError:
            folder_at(ws._ledger.reading(), to_bytes(path))
            raise E2bError(409, f"The directory {path} exists already.") from None
        return _entry(ws, path)

    return await _answer(call, "write", make)


@router.post("/Move")
async def move_path(call: Inside, body: Moving) -> Response:
    def move(ws: Hosted) -> dict[str, Any]:
        source, destination = absolute(body.source), absolute(body.destination)
        _entry(ws, source)
        if not ws.fs.exists(parent := posixpath.dirname(destination)):
            ws.fs.mkdir(parent, parents=True, exist_ok=True)
        ws.fs.rename(source, destination)
        return _entry(ws, destination)

    return await _answer(call, "write", move)


@router.post("/Remove")
async def remove_path(call: Inside, body: AtPath) -> Response:
    def remove(ws: Hosted) -> dict[str, Any]:
        with suppress(FileNotFoundError):
            ws.fs.remove(absolute(body.path), recursive=True)
        return {}

    return await _answer(call, "write", remove)


async def _new_watcher(call: Call, asked: Watching) -> tuple[str, Watcher]:
    path, watchers = to_bytes(absolute(asked.path)), call.sandbox.watchers
    watcher = await call.do(
        "read", lambda ws: Watcher(ws, path, recursive=asked.recursive, with_entries=asked.include_entry)
    )
    if len(watchers) >= _MOST_WATCHERS:
        raise E2bError(429, f"A sandbox has {_MOST_WATCHERS} watchers at most. Stop one")
    watchers[id := f"w{secrets.token_hex(8)}"] = watcher
    return id, watcher


def _watcher(call: Call, id: str) -> Watcher:
    if id not in call.sandbox.watchers:
        raise E2bError(404, f"There is no watcher {id!r:.40}. A pause or a restart ends them: watch the folder afresh.")
    return call.sandbox.watchers[id]


@router.post("/CreateWatcher")
async def create_watcher(call: Inside, body: Watching) -> Response:
    return reply({"watcherId": (await _new_watcher(call, body))[0]})


@router.post("/GetWatcherEvents")
async def get_watcher_events(call: Inside, body: OfWatcher) -> Response:
    return reply({"events": await call.do("read", _watcher(call, body.watcher_id).news)})


@router.post("/RemoveWatcher")
async def remove_watcher(call: Inside, body: OfWatcher) -> Response:
    _watcher(call, body.watcher_id)
    del call.sandbox.watchers[body.watcher_id]
    return reply({})


@router.post("/WatchDir")
async def watch_folder(call: Inside, request: Request) -> Response:
    asked, timeout = await only_message(request, Watching), timeout_of(request)
    return streamed(_events(call, asked, timeout), call.service.home.path)


async def _events(call: Call, asked: Watching, timeout: float | None) -> Messages:
    id, watcher = await _new_watcher(call, asked)
    loop = asyncio.get_running_loop()
    began = last_sent = loop.time()
    try:
        yield {"start": {}}
        while timeout is None or loop.time() < began + timeout:
            await asyncio.sleep(_LOOK_SECONDS)
            call.require_token_in_force()
            if not call.sandbox.is_running or id not in call.sandbox.watchers:
                raise not_running(call.sandbox.id)
            if call.service.stopping.is_set():
                raise E2bError(503, "The server is shutting down")
            for event in await call.do("read", watcher.news):
                yield {"filesystem": event}
            if loop.time() - last_sent >= replies.HEARTBEAT_SECONDS:
                last_sent = loop.time()
                yield {"keepalive": {}}
        raise E2bError(504, "The watch ran out of time")
    finally:
        call.sandbox.watchers.pop(id, None)
