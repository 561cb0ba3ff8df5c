"""`workstead mcp`, as a client starts it."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

import workstead
from helpers import PROGRAM, cli, descendants, eventually

from . import triage
from .tool_calls import TRIAGE, sleeping

in_both_eras = pytest.mark.parametrize("mode", ["auto", "legacy"])


def session(work, *arguments, mode="auto"):
    async def connected():
        program = StdioServerParameters(command=PROGRAM, args=["mcp", *arguments], env=dict(os.environ))
        async with Client(program, mode=mode) as client:
            return await work(client)

    return asyncio.run(connected())


def test_the_official_client_completes_the_triage_task(ws, tmp_path):
    async def work(client):
        return [await client.call_tool(*call) for call in TRIAGE]

    triage.prepare(ws, tmp_path)
    results = session(work, ws.name)
    triage.check(ws, [result.content[0].text for result in results])
    assert [result.is_error for result in results] == [False, False, True, False, False, False]


@in_both_eras
def test_a_long_command_reports_progress_and_is_killed_by_cancelling(mode):
    async def work(client):
        reports = asyncio.Queue()

        async def note(progress, total, message):
            reports.put_nowait(progress)

        task = asyncio.create_task(client.call_tool("exec", {"command": "sleep 1013"}, progress_callback=note))
        assert 0 < await reports.get() < await reports.get()
        await asyncio.to_thread(eventually, lambda: sleeping(1013))
        assert not (await client.call_tool("ls")).is_error  # other calls do not wait for it
        task.cancel()
        await asyncio.to_thread(eventually, lambda: not sleeping(1013))
        while "cancelled" not in (await client.call_tool("history")).content[0].text:
            await asyncio.sleep(0.01)

    session(work, "acme/new", mode=mode)


def test_read_only_offers_no_writing_and_creates_no_workspace(ws):
    listed = session(lambda client: client.list_tools(), ws.name, "--read-only")
    assert [tool.name for tool in listed.tools] == ["read", "ls", "find", "grep", "history"]
    refused = cli("mcp", "acme/slip", "--read-only")
    assert (refused.returncode, refused.stdout) == (1, b"") and b"acme/slip" in refused.stderr
    assert workstead.Home().list() == [ws.name]


@pytest.mark.parametrize("ending", ["end of input", "client gone", signal.SIGTERM, signal.SIGINT])
def test_it_closes_the_workspace_and_writes_only_protocol(ending):
    def send(**message):
        process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        process.stdin.flush()

    def run(id, command):
        send(id=id, method="tools/call", params={"name": "exec", "arguments": {"command": command}})

    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([PROGRAM, "mcp", "acme/ending"], **pipes) as process:
        try:
            hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
            send(id=1, method="initialize", params=hello)
            assert json.loads(process.stdout.readline())["id"] == 1
            send(method="notifications/initialized")
            run(2, "cat; echo out; echo err >&2; (sleep 0.1; echo kept > late; exec sleep 1014) >/dev/null 2>&1 &")
            assert json.loads(process.stdout.readline())["result"]["content"][0]["text"].startswith("out\n")
            run(3, "sleep 1015")
            eventually(lambda: sleeping(1014) and sleeping(1015))
            started = descendants(process.pid)
            if ending == "client gone":
                process.stdout.close()
                send(id=4, method="ping")
            if isinstance(ending, str):
                process.stdin.close()
            else:
                process.send_signal(ending)
            assert process.wait(60) == 0
            assert process.stdout.closed or all(json.loads(line)["jsonrpc"] for line in process.stdout)
            assert process.stderr.read() == b""
        finally:
            process.kill()
    eventually(lambda: not any(Path(f"/proc/{pid}/exe").exists() for pid in started))
    with workstead.open("acme/ending") as ws:
        assert ws.fs.read_text("late") == "kept\n"
        assert [step.status for step in ws.history.steps() if step.op == "run"] == ["completed", "cancelled"]


def test_without_the_extra_it_says_what_to_install():
    program = "import sys; sys.modules['mcp'] = None; from workstead._cli import main; sys.exit(main(['mcp', 'demo']))"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("workstead: ") and "workstead[mcp]" in done.stderr
    assert workstead.Home().list() == []
