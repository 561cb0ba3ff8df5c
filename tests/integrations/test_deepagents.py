import asyncio
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from deepagents import create_deep_agent
from deepagents.backends import CompositeBackend, FilesystemBackend
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_tests.integration_tests import sandboxes

import workstead
from integrations import triage
from workstead.integrations.deepagents import WorksteadSandbox

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def no_tracing_or_skipping(monkeypatch):
    for prefix in ("LANGSMITH", "LANGCHAIN"):
        monkeypatch.setenv(f"{prefix}_TRACING", "false")
        monkeypatch.setenv(f"{prefix}_TRACING_V2", "false")
    monkeypatch.setattr(pytest, "skip", pytest.fail)


class TestConformance(sandboxes.SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls, tmp_path_factory):
        with WorksteadSandbox("acme/suite", home=tmp_path_factory.mktemp("home")) as sandbox:
            yield sandbox


class TestConformanceInTheDurableTree(TestConformance):
    sandbox_root_dir = "/workspace/suite"


@pytest.fixture
def sandbox(ws):
    return WorksteadSandbox(ws)


class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def agent_for(sandbox, *calls):
    turns = [
        AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": f"call{number}"}])
        for number, (name, arguments) in enumerate(calls)
    ]
    return create_deep_agent(Scripted(messages=iter([*turns, AIMessage("Done")])), backend=sandbox)


def shown(state):
    return [message.text for message in state["messages"] if isinstance(message, ToolMessage)]


GO = {"messages": [{"role": "user", "content": "Go"}]}


@pytest.mark.parametrize("blocking", [True, False])
async def test_an_agent_completes_the_triage_task(ws, sandbox, tmp_path, blocking):
    triage.prepare(ws, tmp_path)
    buggy = f"/workspace/{triage.BUGGY_FILE}"
    agent = agent_for(
        sandbox,
        ("write_file", {"file_path": "/workspace/BUG_REPORT.md", "content": triage.REPORT}),
        ("execute", {"command": triage.CLONE}),
        ("execute", {"command": triage.TEST}),
        ("read_file", {"file_path": buggy}),
        ("edit_file", {"file_path": buggy, "old_string": triage.WRONG, "new_string": triage.RIGHT}),
        ("execute", {"command": triage.TEST}),
    )
    texts = shown(agent.invoke(GO) if blocking else await agent.ainvoke(GO))
    assert triage.WRONG in texts[3]
    triage.check(ws, texts)


def test_a_large_result_is_kept_outside_the_project_and_can_be_read_back(ws, sandbox):
    saved = "/large_tool_results/call0"
    agent = agent_for(
        sandbox,
        ("execute", {"command": "seq 100000"}),
        ("read_file", {"file_path": saved, "offset": 54320, "limit": 1}),
        ("grep", {"pattern": "77777", "path": "/large_tool_results"}),
    )
    preview, window, found = shown(agent.invoke(GO))
    assert saved in preview and "54321" in window and found == saved
    assert ws.fs.listdir() == []


async def test_file_work_starts_no_container():
    async with workstead.aio.open("acme/test") as ws:
        with WorksteadSandbox(ws) as sandbox:
            await sandbox.awrite("/workspace/src/a.py", "one\n")
            await sandbox.aedit("/workspace/src/a.py", "one", "two")
            assert (await sandbox.aread("/workspace/src/a.py")).file_data["content"] == "two"
            assert (await sandbox.agrep("two")).matches == [{"path": "/workspace/src/a.py", "line": 1, "text": "two"}]
            assert (await sandbox.aglob("*.py")).matches == [{"path": "/workspace/src/a.py", "is_dir": False}]
            assert (await sandbox.aexecute("cat src/a.py")).output == "two\n"
            await sandbox.adelete("/workspace/src")
            assert (await sandbox.als("/workspace")).entries == []
        assert (await ws.usage()).container_seconds == 0


def test_an_agent_is_told_how_to_replace_a_file_and_to_use_what_glob_found(ws, sandbox):
    for path in ("a.py", "src/a.py", "src/deep/b"):
        ws.fs.write_text(path, path)
    write = ("write_file", {"file_path": "/workspace/src/a.py", "content": "new"})
    agent = agent_for(
        sandbox,
        ("glob", {"pattern": "/*", "path": "/workspace/src"}),
        ("read_file", {"file_path": "a.py"}),
        write,
        ("read_file", {"file_path": "/workspace/src/a.py"}),
        write,
    )
    found, stray, refused, _, _ = shown(agent.invoke(GO))
    assert "a.py" in found and "deep/" in found
    assert "relative to its `path`" in stray and "/workspace/a.py" not in stray
    assert "call read_file on it" in refused
    assert (ws.fs.read_text("src/a.py"), ws.fs.read_text("a.py")) == ("new", "a.py")


def test_the_root_leads_to_the_trees_and_a_stray_path_is_refused_with_advice(ws, sandbox):
    for path in ("a.py", "src/b.py", "/home/agent/c.py"):
        ws.fs.write_text(path, "x\nx\n")
    assert [entry["path"] for entry in sandbox.ls("/").entries] == ["/home", "/tmp", "/workspace"]
    assert [entry["path"] for entry in sandbox.ls("/home").entries] == ["/home/agent"]
    for pattern, path, expected in (
        ("*.py", "/", ["/home/agent/c.py", "/workspace/a.py", "/workspace/src/b.py"]),
        ("/workspace/src/*.py", None, ["/workspace/src/b.py"]),
        ("src/*.py", None, ["/workspace/src/b.py"]),
        ("/*.py", None, ["/workspace/a.py"]),
    ):
        assert [match["path"] for match in sandbox.glob(pattern, path).matches] == expected
        assert sorted({match["path"] for match in sandbox.grep("x", path, pattern).matches}) == expected
    assert sandbox.grep("x", "//workspace/./src//").matches[0]["path"] == "/workspace/src/b.py"
    assert [sandbox.grep("x", "/", max_count=most).truncated for most in (5, 6)] == [True, False]
    assert "The working directory is /workspace" in sandbox.write("/d.py", "").error
    assert sandbox.glob("../*").error and sandbox.grep("x", "/workspace/none").error and sandbox.delete("/").error


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.encode() + b"\ncaf\xe9",
    ],
    ids=["plain", "BOM and CRLF", "UTF-16", "Latin-1"],
)
def test_files_as_people_save_them_are_read_and_edited(ws, sandbox, saved):
    ws.fs.write_bytes("a.txt", saved("één\ntwo\nthree"))
    assert sandbox.read("/workspace/a.txt", limit=3).file_data["content"] == "één\ntwo\nthree"
    assert sandbox.edit("/workspace/a.txt", "één\ntwo", "1\n\\2\n2½").occurrences == 1
    assert ws.fs.read_bytes("a.txt") == saved("1\n\\2\n2½\nthree")


def test_a_window_is_bounded_and_says_where_to_go_on(ws, sandbox):
    ws.fs.write_text("a.txt", "short\n" + "x" * 2_000_000 + "\nlast\n\n")
    first, second, third = (sandbox.read("/workspace/a.txt", offset) for offset in range(3))
    assert (first.file_data["content"], first.next_offset) == ("short", 1)
    assert re.fullmatch(r"x{512000} \[… This line is cut.*", second.file_data["content"]) and second.next_offset == 2
    assert (third.start_line, third.total_lines, third.next_offset) == (3, 4, None)


def test_edits_made_at_once_all_land(ws, sandbox):
    ws.fs.write_text("a", "".join(f"<{n}>" for n in range(16)))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: sandbox.edit("/workspace/a", f"<{n}>", "x"), range(16)))
    assert ws.fs.read_text("a") == "x" * 16


def test_an_edit_keeps_a_change_made_after_it_read_the_file(ws, sandbox, monkeypatch):
    def read_then_change(files, path):
        data = real(files, path)
        files.write_bytes(path, data + b"theirs\n")
        return data

    ws.fs.write_text("a", "old\n")
    real = workstead.Files.read_bytes
    with monkeypatch.context() as patch:
        patch.setattr(workstead.Files, "read_bytes", read_then_change)
        assert sandbox.edit("/workspace/a", "old", "ours").occurrences == 1
    assert ws.fs.read_text("a") == "ours\ntheirs\n"


async def test_an_edit_keeps_what_a_running_command_wrote(ws, sandbox):
    ws.fs.write_text("a", "old\n")
    script = "echo theirs >> a; touch /tmp/written; until [ -e /tmp/go ]; do sleep 0.05; done; python3 -V"
    running = asyncio.ensure_future(sandbox.aexecute(script))
    while not ws.fs.exists("/tmp/written"):
        await asyncio.sleep(0.05)
    await sandbox.aedit("/workspace/a", "old", "ours")
    ws.fs.write_text("/tmp/go", "")
    assert (await running).exit_code == 0
    assert ws.fs.read_text("a") == "ours\ntheirs\n"


def test_matches_with_different_line_ends_are_each_replaced_once(ws, sandbox):
    ws.fs.write_bytes("a", b"x\ny x\r\ny")
    assert sandbox.edit("/workspace/a", "x\ny", "x\ny!", replace_all=True).occurrences == 2
    assert ws.fs.read_bytes("a") == b"x\ny! x\ny!"


def test_a_run_that_went_wrong_never_reads_as_success(ws, sandbox):
    late = sandbox.execute("echo so far; sleep 600", timeout=3)
    assert late.exit_code == 124 and late.output.startswith("so far\n") and "timed out" in late.output
    assert sandbox.execute("yes | head -c 20000000", timeout=0).truncated
    ws.policy.set(max_file_bytes=100)
    refused = sandbox.execute("python3 -c 'print(\"x\" * 200)' > big; true")
    assert refused.exit_code == 126 and "big" in refused.output and "not saved" in refused.output
    assert "100" in sandbox.write("/workspace/big", "x" * 200).error
    assert "100" in sandbox.upload_files([("/workspace/big", b"x" * 200)])[0].error


async def test_cancelling_kills_the_command(ws, sandbox):
    running = asyncio.ensure_future(sandbox.aexecute("echo $$ > /tmp/new; mv /tmp/new /tmp/pid; exec sleep 600"))
    while not ws.fs.exists("/tmp/pid"):
        await asyncio.sleep(0.05)
    running.cancel()
    wait = "while kill -0 $(cat /tmp/pid) 2>/dev/null; do sleep 0.05; done"
    assert (await sandbox.aexecute(wait, timeout=60)).exit_code == 0


@pytest.mark.parametrize("path", [None, "/", "/box/", "/box/workspace", "/box/workspace/src"])
def test_as_a_route_with_absolute_globs_what_is_found_can_be_read(ws, tmp_path, path):
    ws.fs.write_text("src/a.py", "found")
    (tmp_path / "empty").mkdir()
    others = FilesystemBackend(tmp_path / "empty", virtual_mode=True)
    composite = CompositeBackend(others, {"/box/": WorksteadSandbox(ws, absolute_globs=True)})
    assert [match["path"] for match in composite.glob("**/*.py", path).matches] == ["/box/workspace/src/a.py"]
    assert [match["path"] for match in composite.grep("found", path).matches] == ["/box/workspace/src/a.py"]
    assert composite.read("/box/workspace/src/a.py").file_data["content"] == "found"


def test_a_named_workspace_is_closed_with_the_sandbox():
    with WorksteadSandbox("mine") as sandbox:
        assert sandbox.id == "default/mine"
    workstead.Home().delete("mine")
    with pytest.raises(workstead.ClosedError):
        sandbox.ls("/workspace")
