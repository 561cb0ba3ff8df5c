"""Each adapter, with an agent's token, on a workspace that is on a real server."""

import asyncio
import io

import fsspec
import httpx
import mcp
import pytest
from agents import set_tracing_disabled
from agents.sandbox.snapshot import LocalSnapshotSpec
from pydantic_ai.workspaces import WorkspaceUnavailableError

import workstead
from helpers import eventually
from integrations import test_deepagents, test_pydantic_ai, test_sdk_loops, triage
from integrations.agents_sdk import test_runner
from integrations.scripted_api import ScriptedApi
from integrations.tool_calls import TRIAGE
from workstead import InvalidArgumentError, aio
from workstead.integrations import mcp as mcp_adapter
from workstead.integrations.deepagents import WorksteadSandbox
from workstead.integrations.openai import ChatTools
from workstead.integrations.openai_agents import WorksteadSandboxClient, WorksteadSandboxClientOptions
from workstead.integrations.pydantic_ai import Workstead, WorksteadBackend


@pytest.fixture(autouse=True)
def contained(tmp_path, monkeypatch, home):
    set_tracing_disabled(True)
    for name in ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    yield
    assert not home.exists()


@pytest.fixture
def there(server, project):
    return {"server": server.url, "token": server.new_token(project=project)}


@pytest.fixture
def client(there):
    with workstead.connect(there["server"], there["token"]) as client:
        yield client


@pytest.fixture
def ws(client, project, tmp_path):
    with client.open(f"{project}/w") as workspace:
        triage.prepare(workspace, tmp_path)
        yield workspace


@pytest.mark.parametrize(
    ("api", "given"),
    [(test_sdk_loops.Chat(), "url"), (test_sdk_loops.Responses(), "client"), (test_sdk_loops.Messages(), "open")],
)
def test_the_sdks_loops(api, given, ws, there, client):
    tools = api.tools(ws) if given == "open" else api.tools(ws.name, **there if given == "url" else {"server": client})
    conversation = [{"role": "user", "content": "Fix the bug."}]
    with tools, ScriptedApi([[call] for call in TRIAGE]) as model, api.client(model.url) as sdk:
        while answers := tools.answer(reply := api.ask(sdk, conversation, tools.schemas())):
            conversation += [*api.said(reply), *answers]
    last = model.requests[-1]
    triage.check(ws, list(api.results(last.get("messages") or last["input"]).values()))


def test_mcp_by_an_asyncio_client(ws, there):
    async def main():
        async with (
            aio.connect(there["server"], there["token"]) as client,
            mcp.Client(mcp_adapter.server(ws.name, server=client)) as session,
        ):
            return [(await session.call_tool(*call)).content[0].text for call in TRIAGE]

    triage.check(ws, asyncio.run(main()))


def test_deep_agents(ws, there):
    buggy = f"/workspace/{triage.BUGGY_FILE}"
    with WorksteadSandbox(ws.name, **there) as sandbox:
        agent = test_deepagents.agent_for(
            sandbox,
            ("write_file", {"file_path": "/workspace/BUG_REPORT.md", "content": triage.REPORT}),
            ("execute", {"command": triage.CLONE}),
            ("execute", {"command": triage.TEST}),
            ("grep", {"pattern": triage.WRONG, "path": "/workspace/repo"}),
            ("read_file", {"file_path": buggy}),
            ("edit_file", {"file_path": buggy, "old_string": triage.WRONG, "new_string": triage.RIGHT}),
            ("execute", {"command": triage.TEST}),
        )
        texts = test_deepagents.shown(agent.invoke(test_deepagents.GO))
    assert buggy in texts[3] and triage.WRONG in texts[4]
    triage.check(ws, texts)


def test_a_pydantic_ai_agent(ws, there):
    conversation = test_pydantic_ai.converse(
        capability := Workstead(ws.name, **there),
        ("write", {"path": "BUG_REPORT.md", "text": triage.REPORT}),
        ("shell", {"command": triage.CLONE}),
        ("shell", {"command": triage.TEST}),
        ("edit", {"path": triage.BUGGY_FILE, "old": triage.WRONG, "new": triage.RIGHT}),
        ("shell", {"command": triage.TEST}),
    )
    shown = asyncio.run(conversation)[1]
    capability.close()
    triage.check(ws, shown)


def test_destroying_a_pydantic_ai_workspace_ends_its_command(server, project, client):
    async def main():
        backend = WorksteadBackend(project=project, server=server.url, token=server.token)
        running = asyncio.create_task(backend.run("touch began; python3 -c 'import time; time.sleep(60)'", shell=True))
        while not await backend.exists("began"):
            assert not running.done()
            await asyncio.sleep(0.05)
        await backend.destroy()
        with pytest.raises(WorkspaceUnavailableError):
            await running

    asyncio.run(main())
    assert client.list() == []


def test_openai_agents(ws, there):
    patch, shell = test_runner.patch, test_runner.shell
    _, shown = test_runner.run(
        WorksteadSandboxClient(ws.name, **there),
        patch("*** Add File: BUG_REPORT.md\n" + "".join(f"+{line}\n" for line in triage.REPORT.split("\n"))),
        shell(triage.CLONE),
        shell(triage.TEST),
        patch(f"*** Update File: {triage.BUGGY_FILE}\n@@\n-    return {triage.WRONG}\n+    return {triage.RIGHT}\n"),
        shell(triage.TEST),
    )
    triage.check(ws, shown)


def test_an_openai_agents_session_is_deleted_resumed_and_reached(server, project, there, client, tmp_path):
    async def main():
        admin = WorksteadSandboxClient(project=project, server=server.url, token=server.token)
        options = WorksteadSandboxClientOptions(exposed_ports=(8000,))
        async with await admin.create(snapshot=LocalSnapshotSpec(base_path=tmp_path), options=options) as session:
            await session.write("note.txt", io.BytesIO(b"kept"))
        await admin.delete(session)
        assert client.list() == []
        agent = WorksteadSandboxClient(project=project, host_paths=[tmp_path], **there)
        async with await agent.resume(session.state) as resumed:
            await resumed.pty_exec_start("python3 -m http.server 8000", yield_time_s=0.1)
            url = httpx.URL((await resumed.resolve_exposed_port(8000)).url_for("http")).copy_with(path="/note.txt")
            with httpx.Client(trust_env=False, follow_redirects=True) as browser:
                await asyncio.to_thread(eventually, lambda: browser.get(url).text == "kept")

    asyncio.run(main())


def test_fsspec(project, there, client):
    url = f"workstead://{project}/w"
    with fsspec.open(f"{url}/a/sales.csv.gz", "wt", compression="infer", **there) as file:
        file.write("month,total\n")
    fs = fsspec.filesystem("workstead", **there)
    fs.pipe(f"{url}/b.txt", b"0123456789")
    fs.mv(f"{url}/b.txt", f"{project}/other/c.txt")
    assert fs.cat_file(f"{project}/other/c.txt", 2, -5) == b"234"
    assert fs.find(project) == [f"{project}/other/c.txt", f"{project}/w/a/sales.csv.gz"]
    with client.open(f"{project}/w") as ws:
        assert ws.run("zcat a/sales.csv.gz").stdout == "month,total\n"
        assert fsspec.filesystem("workstead", workspace=ws).ls(url, detail=False) == [f"{project}/w/a"]
    with pytest.raises(FileNotFoundError):
        fs.cat_file(f"{project}/missing/a")
    with pytest.raises(workstead.AccessError):  # and never a file that seems not to be there
        fs.exists("elsewhere/w/a")


def test_a_read_only_token_reads(server, project, client):
    async def main():
        async with await WorksteadSandboxClient(name, **reader).create() as session:
            assert (await session.read("a")).read() == b"kept"
        backend = WorksteadBackend(name, **reader)
        assert await backend.read_bytes("a") == b"kept"
        await backend.close()

    reader = {"server": server.url, "token": server.new_token(read_only=True)}
    with client.open(name := f"{project}/w") as ws:
        ws.fs.write_text("a", "kept")
    with WorksteadSandbox(name, **reader) as sandbox:
        assert sandbox.download_files(["/workspace/a"])[0].content == b"kept"
    asyncio.run(main())


def test_options_that_do_not_go_together_are_refused(there, client, home):
    for options, message in [
        ({"token": "t"}, "token goes with"),
        ({"server": client, "token": "t"}, "token goes with"),
        ({"server": 8470}, "a URL"),
        (there | {"home": home}, "no option 'home' with a server"),
        (there | {"gate": print}, "no option 'gate' with a server"),
    ]:
        with pytest.raises(InvalidArgumentError, match=message):
            ChatTools("w", **options)
