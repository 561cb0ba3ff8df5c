"""Results that are not plain, terminals and ports."""

import asyncio
from pathlib import Path
from urllib.request import urlopen

import pytest
from agents.sandbox import errors
from agents.sandbox.session import pty_types

import workstead
from workstead.integrations.openai_agents import WorksteadSandboxClient, WorksteadSandboxClientOptions

pytestmark = pytest.mark.asyncio


async def until(session, update, wanted):
    """Poll until the output has `wanted`, or with None until the command ends."""
    output = update.output
    for _ in range(12):
        if update.process_id is None or (wanted and wanted in output):
            break
        update = await session.pty_write_stdin(session_id=update.process_id, chars="")
        output += update.output
    assert wanted is None or wanted in output
    return update, output


async def test_a_terminal(session):
    script = "test -t 0 && read name && echo hi $name && exec cat"
    id = (await session.pty_exec_start(script, tty=True, yield_time_s=0)).process_id
    await until(session, await session.pty_write_stdin(session_id=id, chars="Adé\n"), "hi Adé\r\n".encode())
    ended, _ = await until(session, await session.pty_write_stdin(session_id=id, chars="\x03"), None)
    assert (ended.process_id, ended.exit_code) == (None, 130)
    with pytest.raises(errors.PtySessionNotFoundError):
        await session.pty_write_stdin(session_id=id, chars="")


async def test_a_character_split_between_polls_and_no_input_without_a_terminal(session, ws):
    first = await session.pty_exec_start(
        "printf '\\303'; until [ -e go ]; do sleep 0.05; done; printf '\\251'", yield_time_s=0.5
    )
    with pytest.raises(RuntimeError, match="stdin is not available"):
        await session.pty_write_stdin(session_id=first.process_id, chars="x")
    ws.fs.write_text("go", "")
    last, output = await until(session, first, None)
    assert (output.decode(), last.exit_code) == ("é", 0)


async def test_floods_are_bounded_and_say_so(session):
    flood = "head -c 17000000 /dev/zero | tr '\\0' a; echo end"
    output = (await session.pty_exec_start(flood, yield_time_s=30)).output
    assert len(output) < 1_100_000 and b"characters omitted" in output and output.endswith(b"end\n")
    with pytest.raises(errors.ExecTransportError, match="over 16 MiB"):
        await session.exec(flood)


async def test_timeouts_and_refusals_are_not_success(session, ws):
    with pytest.raises(errors.ExecTimeoutError):
        await session.exec("sleep 60", timeout=0.2)
    update = await session.pty_exec_start("sleep 60", timeout=0.2)
    assert update.exit_code == 124 and b"timed out" in update.output
    ws.policy.set(max_file_bytes=2)
    refused = await session.exec("seq 10 > big")
    assert refused.exit_code == 126 and b"big" in refused.stderr
    with pytest.raises(workstead.InvalidArgumentError, match="one user"):
        await session.exec("id", user="root")


@pytest.mark.parametrize("method", ["exec", "pty_exec_start", "stop"])
async def test_cancelling_or_stopping_kills_the_command(session, ws, method):
    start = session.exec if method == "exec" else session.pty_exec_start
    task = asyncio.create_task(start("touch /tmp/started; sleep 200"))
    while not ws.fs.exists("/tmp/started"):
        await asyncio.sleep(0.02)
    if method == "stop":
        await session.stop()
        assert (await task).exit_code == 130
    else:
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
    for _ in range(1000):
        if statuses := [step.status for step in ws.history.steps() if step.status]:
            break
        await asyncio.sleep(0.02)
    assert statuses == ["cancelled"]


async def test_past_the_limit_the_oldest_command_is_killed(session, ws, monkeypatch):
    monkeypatch.setattr(pty_types, "PTY_PROCESSES_MAX", 2)
    monkeypatch.setattr(pty_types, "PTY_PROCESSES_PROTECTED_RECENT", 1)
    ids = [(await session.pty_exec_start("sleep 200", yield_time_s=0)).process_id for _ in range(3)]
    assert [step.status for step in ws.history.steps() if step.status] == ["cancelled"]
    with pytest.raises(errors.PtySessionNotFoundError):
        await session.pty_write_stdin(session_id=ids[0], chars="")


async def test_ports(ws):
    ws.fs.write_text("index.html", "hello")
    options = WorksteadSandboxClientOptions(exposed_ports=(8000,))
    async with await WorksteadSandboxClient(ws).create(options=options) as session:
        server = await session.pty_exec_start("python3 -u -m http.server -b 127.0.0.1 8000", yield_time_s=1)
        await until(session, server, b"Serving")
        url = (await session.resolve_exposed_port(8000)).url_for("http")
        with urlopen(url) as page:
            assert page.read() == b"hello"
        with pytest.raises(errors.ExposedPortUnavailableError):
            await session.resolve_exposed_port(8001)
    assert [record.op for record in ws.audit.records() if "expose" in record.op] == ["expose", "unexpose"]


async def test_file_calls_see_what_an_unfinished_command_wrote(ws, session):
    ws.fs.write_text("log", "old\n")
    await session.pty_exec_start("echo new >> log; touch /tmp/written; python3 -V; sleep 600", yield_time_s=0.25)
    while not ws.fs.exists("/tmp/written"):
        await asyncio.sleep(0.05)
    assert (await session.read(Path("log"))).read() == b"old\nnew\n"
