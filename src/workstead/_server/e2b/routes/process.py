"""`process.Process`: commands and terminals."""

from base64 import b64encode
from contextlib import aclosing
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import Base64Bytes

from workstead._errors import ClosedError
from workstead._server.e2b.access import Call, Inside
from workstead._server.e2b.commands import ProcessConfig, end_of, options_for
from workstead._server.e2b.failures import E2bError, not_running
from workstead._server.e2b.processes import Process
from workstead._server.e2b.protocol import Message, Messages, only_message, received, streamed, timeout_of, whole_stream
from workstead._server.follower import Follower
from workstead._server.hosted import Hosted
from workstead._server.replies import reply
from workstead._server.routes.runs import NewRun, find_run, start
from workstead._server.runs import Kept

router = APIRouter(prefix="/process.Process")

_DYING_SECONDS = 10


class Size(Message):
    cols: int = 0
    rows: int = 0


class Pty(Message):
    size: Size = Size()


class Starting(Message):
    process: ProcessConfig
    pty: Pty | None = None
    tag: str | None = None
    stdin: bool = True  # for SDKs from before the option


class Selector(Message):
    pid: int | None = None
    tag: str | None = None


class Selected(Message):
    process: Selector


class Updating(Selected):
    pty: Pty | None = None


class Signalling(Selected):
    signal: Literal["SIGNAL_SIGTERM", "SIGNAL_SIGKILL"]


class Input(Message):
    stdin: Base64Bytes | None = None
    pty: Base64Bytes | None = None


class Typed(Message):
    input: Input


class Sending(Selected, Typed):
    pass


class InputEvent(Message):
    start: Selected | None = None
    data: Typed | None = None
    keepalive: dict[str, Any] | None = None


@router.post("/List")
async def list_processes(call: Inside) -> Response:
    live = call.sandbox.processes.live()
    return reply({"processes": [{"pid": each.pid, "tag": each.tag, "config": each.config} for each in live]})


@router.post("/Start")
async def start_process(call: Inside, request: Request) -> Response:
    """The call's deadline is the command's too, as on E2B. It goes on if the connection drops."""
    call.require("write")
    asked, timeout, follower = await only_message(request, Starting), timeout_of(request), Follower()
    pty = asked.pty is not None and (asked.pty.size.rows or 24, asked.pty.size.cols or 80)
    sandbox, stops = call.sandbox, 0
    process: Process

    def begin(ws: Hosted) -> Kept:
        options = options_for(ws, sandbox, asked.process)
        return start(
            call, ws, NewRun(**options, open_stdin=asked.stdin or bool(pty), timeout=timeout, pty=pty), None, follower
        )

    async def enlist() -> Kept:
        nonlocal process, stops
        async with call.service.sandboxes.holding(sandbox):  # or a pause could miss it
            if not sandbox.is_running:
                raise not_running(sandbox.id)
            kept, stops = await call.do("write", begin), sandbox.stops
            process = sandbox.processes.add(kept.run, asked.process.model_dump(exclude_none=True), asked.tag)
        return kept

    try:
        kept = await call.service.runs.in_turn(call.name.project, enlist)
    except E2bError:
        if sandbox.is_killed:  # while it waited. A 404 would read as a missing process
            raise not_running(sandbox.id) from None
        raise
    return streamed(_events(call, process, kept, follower, stops), call.service.home.path)


@router.post("/Connect")
async def connect_to_process(call: Inside, request: Request) -> Response:
    """Its output from now on, as on E2B."""
    process, kept = await _selected(call, await only_message(request, Selected), steering=False)
    return streamed(_events(call, process, kept, Follower.from_now(kept), call.sandbox.stops), call.service.home.path)


async def _events(call: Call, process: Process, kept: Kept, follower: Follower, stops: int) -> Messages:
    def data(stream: str, content: bytes) -> dict[str, Any]:
        return {"event": {"data": {"pty" if process.has_terminal else stream: b64encode(content).decode()}}}

    async with aclosing(follower.follow(call, kept)) as events:
        await anext(events)
        yield {"event": {"start": {"pid": process.pid}}}
        async for event in events:
            yield {"event": {"keepalive": {}}} if event is None else data(*event)
    result = kept.run.result(0)
    if result.status == "cancelled" and call.sandbox.stops != stops:
        cause = "was killed or reached its end of life" if call.sandbox.is_killed else "was paused"
        raise E2bError(502, f"The command's sandbox {cause}, and {call.sandbox.id} was not found among those running")
    if result.status == "timed_out":
        raise E2bError(504, "The command ran out of time, and was killed")
    if result.status in ("refused", "lost"):  # the SDKs' exceptions show only this stream
        yield data("stderr", "".join(f"workstead: {notice}\n" for notice in result.notices).encode(errors="replace"))
    yield {"event": {"end": end_of(result)}}


async def _selected(call: Call, asked: Selected, *, steering: bool = True) -> tuple[Process, Kept]:
    process = call.sandbox.processes.find(asked.process.pid, asked.process.tag)
    return process, await find_run(call, process.run.id, steering=steering)


@router.post("/Update")
async def resize_terminal(call: Inside, body: Updating) -> Response:
    process, _ = await _selected(call, body)
    if pty := body.pty:
        await call.work(lambda: process.run.resize(pty.size.rows, pty.size.cols))
    return reply({})


@router.post("/SendSignal")
async def send_signal(call: Inside, body: Signalling) -> Response:
    process, kept = await _selected(call, body)
    await call.service.turns.at_once(lambda: process.run.kill(body.signal.removeprefix("SIGNAL_")))
    await kept.wait(_DYING_SECONDS if body.signal == "SIGNAL_SIGKILL" else 0)
    return reply({})


@router.post("/SendInput")
async def send_input(call: Inside, body: Sending) -> Response:
    await _type(call, *await _selected(call, body), body.input)
    return reply({})


@router.post("/StreamInput")
async def stream_input(call: Inside, request: Request) -> Response:
    selected = None
    async for event in received(request, InputEvent):
        call.require_token_in_force()
        if event.start:
            selected = await _selected(call, event.start)
        elif event.data and selected:
            await _type(call, *selected, event.data.input)
        elif event.data:
            raise E2bError(400, "The first message names the process.")
    return whole_stream({})


async def _type(call: Call, process: Process, kept: Kept, given: Input) -> None:
    if (data := given.pty if process.has_terminal else given.stdin) is None:
        has, module = ("a", "pty") if process.has_terminal else ("no", "commands")
        raise E2bError(400, f"Process {process.pid} has {has} terminal, so send its input through `{module}`.")
    try:
        await kept.write(call.service.turns, data)
    except ClosedError:
        call.sandbox.processes.find(process.pid, None)
        raise E2bError(
            412, f"Process {process.pid}'s stdin is not enabled, or closed. Start it with stdin on."
        ) from None


@router.post("/CloseStdin")
async def close_stdin(call: Inside, body: Selected) -> Response:
    process, _ = await _selected(call, body)
    if process.has_terminal:
        raise E2bError(400, "A terminal's input cannot be closed. Send Ctrl-D (0x04).")
    process.run.close_stdin()
    return reply({})
