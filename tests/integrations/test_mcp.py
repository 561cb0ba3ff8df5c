"""The server, in this process."""

import asyncio
import os
import re
import signal
import socket
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
import uvicorn
from mcp import Client, MCPError

import workstead
from helpers import descendants, eventually
from workstead import aio
from workstead.backends import Shell
from workstead.integrations.mcp import Access, server, server_for

from .tool_calls import PNG, PNG_TEXT, sleeping


def session(workspace, work, **options):
    async def connected():
        async with Client(server(workspace, **options)) as client:
            return await work(client)

    return asyncio.run(connected())


def call(ws, tool, **arguments):
    result = session(ws, lambda client: client.call_tool(tool, arguments))
    return "[error] " * result.is_error + result.content[0].text


def hints(ws, **options):
    tools = session(ws, lambda client: client.list_tools(), **options).tools
    return {tool.name: (tool.annotations.read_only_hint, tool.annotations.destructive_hint) for tool in tools}


READERS = dict.fromkeys(["read", "ls", "find", "grep", "history"], (True, False))
WRITERS = dict.fromkeys(["write", "edit", "delete", "exec", "undo"], (False, True))


def test_hints_say_which_tools_change_files(ws):
    assert hints(ws) == READERS | WRITERS
    assert hints(ws, read_only=True) == READERS


@pytest.mark.parametrize("backends", [[Shell(), Shell(id="viewer", read_only=True)]])
def test_exec_is_hinted_read_only_only_if_every_backend_offered_is(ws):
    assert hints(ws) == READERS | WRITERS
    assert hints(ws, read_only=True) == READERS | {"exec": (True, False)}


def test_read_only_refuses_the_tools_it_does_not_list(ws):
    async def work(client):
        calls = {"delete": {"path": "a"}, "exec": {"command": "rm a"}, "undo": {}}
        return [await client.call_tool(*each) for each in calls.items()]

    ws.fs.write_text("a", "")
    for result in session(ws, work, read_only=True):
        assert result.is_error and "Use one of: read, ls, find, grep, history." in result.content[0].text
    assert ws.fs.exists("a")


def test_an_image_comes_as_one_and_file_work_starts_no_container(ws):
    ws.fs.write_bytes("dot.png", PNG)
    _, image = session(ws, lambda client: client.call_tool("read", {"path": "dot.png"})).content
    assert (image.type, image.mime_type, image.data) == ("image", "image/png", PNG_TEXT)
    call(ws, "write", path="a", content="héllo\n")
    assert call(ws, "exec", command="cat a").startswith("héllo\n")
    assert "removed a" in call(ws, "undo")
    assert ws.usage().container_seconds == 0


def test_what_did_not_succeed_is_an_error(ws):
    ws.policy.set(read_only=["spec"])
    assert re.match(r"\[error\].*timed out", call(ws, "exec", command="while :; do :; done", timeout=0.2), re.S)
    assert re.match(r"\[error\].*read-only", call(ws, "exec", command="echo > spec"), re.S)
    for backend in ("shell", "container"):
        assert re.match(r"\[error\].*code 137", call(ws, "exec", command="kill -9 $$", backend=backend), re.S)
    assert call(ws, "read").startswith("[error] read needs the argument 'path'")
    assert call(ws, "history", limit=101).startswith("[error] limit must be at most 100")
    assert call(ws, "undo", id="1").startswith("[error] undo has no argument 'id'")
    assert call(ws, "undo", step="").startswith("[error] step cannot be empty")
    assert re.match(r"\[error\] There is no step 'unknown'.* Call history", call(ws, "undo", step="unknown"))
    assert call(ws, "undo").startswith("[error] No step in history is left")


def test_a_model_finds_a_step_undoes_it_and_redoes_it(ws):
    assert call(ws, "history") == "There are no steps yet."
    ws.fs.write_text("a", "1")
    removal = ws.run("rm a\nexit 3")
    ws.fs.write_text("b", "2")
    first, _, last = (step.id for step in ws.history.steps())
    assert call(ws, "history", limit=2).splitlines() == [
        f"{last} write",
        "  added b",
        rf"{removal.id} run 'rm a\nexit 3', exit code 3",
        "  removed a",
        f"[There are earlier steps. Continue with before={removal.id}.]",
    ]
    assert call(ws, "history", before=removal.id) == f"{first} write\n  added a"

    undone = call(ws, "undo", step=removal.id)
    assert undone.startswith(f"Undid step {removal.id}: added a\n")
    assert ws.fs.listdir() == ["a", "b"]
    call(ws, "undo", step=re.search(r"undo step (\w+)", undone)[1])
    assert ws.fs.listdir() == ["b"]

    ws.fs.write_text("b", "3")
    assert re.match(r"\[error\] .*later steps changed /workspace/b", call(ws, "undo", step=last))
    assert ws.fs.read_text("b") == "3"


def test_history_is_bounded_and_a_name_cannot_pass_for_a_step(ws):
    ws.run(r"touch $'a\nb' $'caf\xe9' f{100..199}")
    _, changes = call(ws, "history").splitlines()
    assert changes.startswith(r"  added $'a\nb', added $'caf\xe9', added f100,") and changes.endswith("and 92 more")


def test_history_names_no_hidden_path_and_undo_brings_none_back(ws):
    for name in ("private", "public"):
        ws.fs.write_text(name, "")
    ws.fs.remove("public")
    ws.fs.remove("private")
    ws.policy.set(hidden=["private"])
    listed = call(ws, "history")
    assert "private" not in listed and "added public" in listed and "removed public" in listed
    assert call(ws, "undo").startswith("[error]")
    assert len(ws.history.steps()) == 4


def test_a_refused_undo_names_no_hidden_path_and_history_records_no_denial(ws):
    ws.fs.write_text("d/private/key", "1")
    ws.fs.write_text("d/private/key", "2")
    ws.fs.rename("d", "e")
    ws.fs.rename("e", "d")
    ws.policy.set(hidden=["private"])
    assert "private" not in call(ws, "history")
    assert [record.target for record in ws.audit.records() if record.outcome == "denied"] == []
    for step in ws.history.steps():
        said = call(ws, "undo", step=step.id)
        assert said.startswith("[error]") and "private" not in said


def test_a_workspace_opened_without_its_gate_refuses_history_and_undo():
    with workstead.open("gated", gate=lambda event: None) as ws:
        ws.fs.write_text("a", "")
        assert "added a" in call(ws, "history")
    with workstead.open("gated") as ws:
        assert all(re.match(r"\[error\].*gate", call(ws, tool)) for tool in ("history", "undo"))
        assert ws.fs.exists("a")


def test_only_a_workspace_given_by_name_is_closed(ws):
    async def work(client):
        await client.call_tool("write", {"path": "a", "content": ""})
        return (await client.call_tool("history")).content[0].text

    assert "write by 'bot'" in session("acme/named", work, actor="bot")
    workstead.Home().delete("acme/named")  # refused while it is open
    session(aio.Workspace(ws), work)
    assert ws.fs.exists("a")
    for wrong, options in [(ws, {"actor": "bot"}), (ws.tools, {}), ("acme/named", {"acter": "bot"})]:
        with pytest.raises(workstead.InvalidArgumentError):
            server(wrong, **options)


@asynccontextmanager
async def over_http(mcp_server):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        web = uvicorn.Server(uvicorn.Config(mcp_server.streamable_http_app(), log_level="warning", ws="none"))
        serving = asyncio.create_task(web.serve([listener]))
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        finally:
            web.should_exit = True
            await serving


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_over_http_each_request_gets_its_own_workspace_and_gives_it_back(mode, home):
    held = []

    @asynccontextmanager
    async def access(context):
        query = context.request.query_params
        async with aio.open(query["name"], create=False) as workspace:
            held.append(workspace)
            try:
                yield Access(workspace, "viewer" in query)
            finally:
                await asyncio.sleep(0.01)
                held.remove(workspace)

    async def job():
        async with over_http(server_for(access)) as url:
            for query, refused in [("one", False), ("two&viewer=1", True), ("absent", True)]:
                async with Client(f"{url}?name={query}", mode=mode) as client:
                    result = await client.call_tool("write", {"path": "a", "content": ""})
                    assert result.is_error == refused
                    assert str(home) not in result.content[0].text
            async with Client(f"{url}?name=absent", mode=mode) as client:
                with pytest.raises(MCPError, match="absent"):
                    await client.list_tools()
            async with Client(f"{url}?name=one", mode=mode) as client:
                task = asyncio.create_task(client.call_tool("exec", {"command": "sleep 1012"}))
                await asyncio.to_thread(eventually, lambda: sleeping(1012))
                task.cancel()
                await asyncio.to_thread(eventually, lambda: not sleeping(1012) and not held)

    with workstead.open("one") as one, workstead.open("two") as two:
        asyncio.run(job())
        assert (one.fs.listdir(), two.fs.listdir()) == (["a"], [])


def test_a_command_whose_container_dies_is_an_error(ws):
    async def work(client):
        before = set(descendants(os.getpid()))
        task = asyncio.create_task(client.call_tool("exec", {"command": "echo all passed; sleep 1017"}))
        await asyncio.to_thread(eventually, lambda: sleeping(1017))
        started = set(descendants(os.getpid())) - before
        walls = min(pid for pid in started if Path(f"/proc/{pid}/comm").read_text() == "bwrap\n")
        os.kill(walls, signal.SIGKILL)
        return await task

    result = session(ws, work)
    assert result.is_error and "exit code 125, lost" in result.content[0].text
