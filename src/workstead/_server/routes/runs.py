"""Start runs, follow them, and steer them."""

import asyncio
import hashlib
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any
from weakref import WeakValueDictionary

from fastapi import Header, Query, Request, Response
from pydantic import Base64Bytes, Field

from workstead._errors import InvalidArgumentError, NotFoundError
from workstead._home.names import Name
from workstead._runtime.execution import Execution
from workstead._runtime.input import PIPE
from workstead._runtime.records import started_record
from workstead._server import replies
from workstead._server.follower import Follower
from workstead._server.headers import header
from workstead._server.hosted import Hosted
from workstead._server.replies import EVENT_STREAM, Head, Streamed, reply
from workstead._server.runs import Kept
from workstead._server.visit import Body, Visit, Visiting, workspace_router
from workstead._wire.failures import refusal
from workstead._wire.runs import id_for
from workstead._wire.values import RunResult, dumps, exact_text

router = workspace_router("runs")

# So that two requests with one key start one run.
_keyed: "WeakValueDictionary[tuple[Name, str], asyncio.Lock]" = WeakValueDictionary()


class NewRun(Body):
    source: str
    backend: str = "auto"
    cwd: str | None = None
    env: dict[str, str] | None = None
    stdin: str | None = None
    stdin_base64: Base64Bytes | None = None
    open_stdin: bool = Field(default=False, description="Keep its input open, for the route `stdin`")
    args: Any = None
    timeout: float | None = 600
    pty: bool | tuple[int, int] = Field(default=False, description="true, or rows and columns")
    secret_files: dict[str, str] | None = None
    secret_files_base64: dict[str, Base64Bytes] | None = None


class Signal(Body):
    signal: int | str = "SIGKILL"


class Size(Body):
    rows: int
    columns: int


@dataclass(frozen=True)
class Going:
    """A run that has not ended, and so has no exit code."""

    id: str
    status: str = "running"


_EVENTS: dict[str, Any] = {
    "description": "`started` {id}; then `output` {stream, and text or base64}; and last, `result` or `error`",
    "content": {EVENT_STREAM: {}},
}
_ANSWERS: dict[int | str, Any] = {200: {"model": RunResult}, 202: {"model": Going}}
Wait = Annotated[float | None, Query(ge=0, le=86400, description="Seconds to wait for its end, before a 202")]
LastEvent = Annotated[str | None, Header(description="The id of the last event received, to go on after it")]


@router.post("/runs", responses=_ANSWERS | {200: _ANSWERS[200] | _EVENTS})
async def start_run(
    visit: Visiting,
    body: NewRun,
    request: Request,
    wait: Wait = None,
    idempotency_key: Annotated[str | None, Header(description="Sent again, it finds the first run")] = None,
    last_event_id: LastEvent = None,
) -> Response:
    """Gives its result, or its events with `Accept: text/event-stream`. The run goes on if the connection drops."""
    visit.require("write")
    if (allowed := visit.token.backends) is not None and body.backend not in ("auto", *allowed):
        raise refusal("forbidden", f"This token may run only on: {', '.join(allowed) or 'nothing'}.")
    follower = Follower(last_event_id) if EVENT_STREAM in header(request.scope, b"accept") else None
    # The id comes from the key, so that history itself remembers it, through restarts too.
    id = None if idempotency_key is None else id_for(idempotency_key)
    starting: Callable[[], Awaitable[Kept]]
    if follower or wait is not None:
        starting = partial(visit.do, "write", lambda ws: start(visit, ws, body, id, follower))
    else:
        starting = partial(visit.do_and_go_on, "write", lambda ws: _start_here(visit, ws, body, id))
    async with nullcontext() if id is None else _keyed.setdefault((visit.name, id), asyncio.Lock()):
        kept = await visit.service.runs.in_turn(visit.name.project, starting)
    if follower:
        return Streamed(_events(visit, kept, follower))
    answer = await _answer(visit, kept, wait)
    if wait is None and idempotency_key is None:  # nobody else knows its id
        visit.service.runs.forget(visit.name, kept.run.id)
    return answer


def start(visit: Visit, ws: Hosted, body: NewRun, id: str | None, follower: Follower | None) -> Kept:
    kept, execution = _prepare(visit, ws, body, id)
    if execution:
        if follower:  # before there is any output to miss
            follower.join(kept)
        execution.launch()
    return kept


def _start_here(visit: Visit, ws: Hosted, body: NewRun, id: str | None) -> tuple[Kept, Callable[[], None]]:
    """For a caller who waits for the end. The run takes this thread, since another costs as much as a small command."""
    kept, execution = _prepare(visit, ws, body, id)
    if execution is None:
        return kept, lambda: None
    if id:  # the caller knows it, and may ask for it after a crash
        execution.announce()
    return kept, execution.perform


def _prepare(visit: Visit, ws: Hosted, body: NewRun, id: str | None) -> tuple[Kept, Execution | None]:
    """With no execution if it is a run that was asked for before."""
    fingerprint = None if id is None else hashlib.sha256(dumps(dict(body))).digest()
    if id and (earlier := _earlier(visit, ws, id, body.source, fingerprint)):
        return earlier, None
    given = [each for each in (body.stdin, body.stdin_base64, PIPE if body.open_stdin else None) if each is not None]
    if len(given) > 1:
        raise InvalidArgumentError("Give only one of stdin, stdin_base64 and open_stdin.")
    secrets: dict[str, str | bytes] = {**(body.secret_files or {}), **(body.secret_files_base64 or {})}
    options = (body.backend, body.cwd, body.env, next(iter(given), None), body.args, body.timeout, body.pty)
    ws._ledger.authority.require_gate("run", body.source)  # the visit has just looked at its settings
    run, execution = ws.runtime._prepare(body.source, *options, secrets or None, None, id)
    kept = visit.service.runs.find(visit.name, run.id) or Kept(run, visit.occupant)
    kept.fingerprint = fingerprint
    return kept, execution


def _earlier(visit: Visit, ws: Hosted, id: str, source: str, fingerprint: bytes | None) -> Kept | None:
    if kept := visit.service.runs.find(visit.name, id):
        if kept.never_started or _is_of_a_namesake(kept, ws):
            return None
        is_the_same = kept.fingerprint == fingerprint
    else:
        try:
            kept = Kept(ws.runtime.get(id))
        except NotFoundError:
            return None
        is_the_same = ws._ledger.store.steps.with_id(id)[-1].target == started_record(id, source, None, "").target
    if not is_the_same:
        raise InvalidArgumentError("This Idempotency-Key was used for another run. Give each run its own.")
    return _if_allowed(visit, kept, steering=False)


def _is_of_a_namesake(kept: Kept, ws: Hosted) -> bool:
    """Whether it ran in a workspace that gc or another process has since deleted. A failed commit leaves no step."""
    run = kept.run
    return run.done and run.result(0).status not in ("refused", "lost") and not ws._ledger.store.steps.with_id(run.id)


async def find_run(visit: Visit, id: str, *, steering: bool = False) -> Kept:
    visit.require("write" if steering else "read")
    kept = visit.service.runs.find(visit.name, id) or Kept(await visit.do("read", lambda ws: ws.runtime.get(id)))
    return _if_allowed(visit, kept, steering=steering)


def _if_allowed(visit: Visit, kept: Kept, *, steering: bool) -> Kept:
    if kept.occupant in (None, visit.occupant) or (visit.token.admin and not visit.token.read_only):
        return kept
    if kept.has_secrets:
        raise refusal("forbidden", "Another token started this run, with secret files. Use that one, or an admin's.")
    if steering and visit.token.backends is not None:  # typing into it would be running on its backend
        raise refusal("forbidden", "Another token started this run, and this one is held to some backends.")
    return kept


async def _answer(visit: Visit, kept: Kept, wait: float | None) -> Response:
    has_ended = await kept.wait(wait)
    visit.require_token_in_force()
    if not has_ended:
        return reply(Going(kept.run.id), 202)
    result = kept.run.result(0)
    if len(result.stdout_bytes) + len(result.stderr_bytes) + 100 * len(result.changes) < 1 << 16:
        return reply(result)
    return await visit.service.turns.at_once(lambda: reply(result))


@router.get("/runs/{id}", responses=_ANSWERS)
async def get_run(visit: Visiting, id: str, wait: Wait = 0) -> Response:
    return await _answer(visit, await find_run(visit, id), wait)


@router.get("/runs/{id}/events", response_class=Response, responses={200: _EVENTS})
async def follow_run(visit: Visiting, id: str, last_event_id: LastEvent = None) -> Response:
    """Its output from the start. A stream that ends with neither `result` nor `error` was cut: ask again."""
    return Streamed(_events(visit, await find_run(visit, id), Follower(last_event_id)))


async def _events(visit: Visit, kept: Kept, follower: Follower) -> AsyncGenerator[Head | bytes, None]:
    async with aclosing(follower.follow(visit, kept)) as events:
        await anext(events)
        yield Head(200, replies.EVENT_HEADERS)
        yield replies.event("started", {"id": kept.run.id})
        try:
            async for event in events:
                if event is None:
                    yield replies.HEARTBEAT
                    continue
                text = exact_text(event.data)
                data = {"base64": event.data} if text is None else {"text": text}
                yield replies.event("output", {"stream": event.stream} | data, follower.place)
            last = await visit.service.turns.at_once(lambda: replies.event("result", kept.run.result(0)))
        except Exception as error:
            last = replies.event("error", replies.failure_of(error, visit.service.home.path)[1])
    yield last


@router.post("/runs/{id}/stdin", status_code=204)
async def write_to_run(visit: Visiting, id: str, request: Request, close: bool = False) -> Response:
    """Adds the body's bytes to its input, or types them on its terminal. `close` then ends the input."""
    kept, data = await find_run(visit, id, steering=True), await request.body()
    visit.require_token_in_force()
    if data or not close:
        await kept.write(visit.service.turns, data)
    if close:
        kept.run.close_stdin()
    return Response(status_code=204)


@router.post("/runs/{id}/kill", status_code=204)
async def kill_run(visit: Visiting, id: str, body: Signal | None = None) -> Response:
    run = (await find_run(visit, id, steering=True)).run
    await visit.service.turns.at_once(lambda: run.kill((body or Signal()).signal))
    return Response(status_code=204)


@router.post("/runs/{id}/resize", status_code=204)
async def resize_terminal(visit: Visiting, id: str, body: Size) -> Response:
    run = (await find_run(visit, id, steering=True)).run
    await visit.work(lambda: run.resize(body.rows, body.columns))
    return Response(status_code=204)
