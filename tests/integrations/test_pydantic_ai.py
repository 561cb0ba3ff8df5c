import asyncio
import time

import pytest
from pydantic_ai import Agent, RunContext, UserError
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.workspaces import (
    Workspace,
    WorkspaceOutputLimitError,
    WorkspaceRef,
    WorkspaceTimeoutError,
    WorkspaceUnavailableError,
    conformance,
)

import workstead
from integrations import triage
from workstead.integrations import _lender
from workstead.integrations._place import Place
from workstead.integrations.pydantic_ai import Workstead, WorksteadBackend

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("no_skipping")]


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def no_skipping(monkeypatch):
    monkeypatch.setattr(pytest, "skip", pytest.fail)


@pytest.fixture
async def make_backend():
    made = []
    yield lambda *arguments, **options: made.append(WorksteadBackend(*arguments, **options)) or made[-1]
    for backend in reversed(made):
        await backend.close()


class TestConformance(conformance.WorkspaceBackendSuite):
    @pytest.fixture
    def backend(self, make_backend):
        return make_backend()

    @pytest.fixture
    def fresh_backend(self, make_backend):
        return make_backend

    @pytest.fixture
    def attach_backend(self, make_backend):
        return lambda ref: make_backend(ref=ref)

    @pytest.fixture
    def destroy_environment(self):
        return WorksteadBackend.destroy


async def write(ctx: RunContext, path: str, text: str) -> str:
    await ctx.workspace.write_text(path, text)
    return "written"


async def edit(ctx: RunContext, path: str, old: str, new: str) -> str:
    return await write(ctx, path, (await ctx.workspace.read_text(path)).replace(old, new))


async def shell(ctx: RunContext, command: str) -> str:
    result = await ctx.workspace.run(command, shell=True)
    return result.stdout + result.stderr


async def converse(capability, *calls, **options):
    """A run whose scripted model makes `calls`, one a turn. Returns it, and what the model was shown."""
    waiting = [ToolCallPart(name, arguments) for name, arguments in calls]
    model = FunctionModel(lambda messages, info: ModelResponse(parts=[waiting.pop(0) if waiting else TextPart("Done")]))
    result = await Agent(model, tools=[write, edit, shell], capabilities=[capability]).run("Go", **options)
    parts = [part for message in result.new_messages() for part in message.parts]
    return result, [part.content for part in parts if isinstance(part, ToolReturnPart)]


async def test_an_agent_completes_the_triage_task(ws, tmp_path):
    triage.prepare(ws, tmp_path)
    _, shown = await converse(
        Workstead(ws),
        ("write", {"path": "BUG_REPORT.md", "text": triage.REPORT}),
        ("shell", {"command": triage.CLONE}),
        ("shell", {"command": triage.TEST}),
        ("edit", {"path": triage.BUGGY_FILE, "old": triage.WRONG, "new": triage.RIGHT}),
        ("shell", {"command": triage.TEST}),
    )
    triage.check(ws, shown)


async def test_each_conversation_has_a_workspace_and_keeps_its_processes():
    capability = Workstead(project="acme")
    first, _ = await converse(capability, ("shell", {"command": "sleep 600 >/dev/null 2>&1 & echo $! > pid"}))
    probe = ("shell", {"command": "test -e pid && kill -0 $(cat pid) && echo alive"})
    assert (await converse(capability, probe, message_history=first.all_messages()))[1] == ["alive\n"]
    assert (await converse(capability, probe))[1] == [""]
    capability.close()
    names = workstead.Home().list("acme")
    assert len(names) == 2
    for name in names:
        workstead.Home().delete(name)
    with pytest.raises(WorkspaceUnavailableError):
        await converse(capability, probe, message_history=first.all_messages())
    assert workstead.Home().list() == []


@pytest.mark.parametrize("options", [{"workspace": "beta/mine"}, {"project": "beta"}])
async def test_a_ref_cannot_lead_to_another_workspace(ws, options):
    with pytest.raises(UserError):
        await converse(Workstead(**options), workspace=WorkspaceRef(provider="workstead", id=ws.name))
    assert workstead.Home().list() == [ws.name]


async def test_a_runs_capability_replaces_the_agents(ws):
    calls = [ToolCallPart("write", {"path": "a", "text": ""}), TextPart("Done")]
    model = FunctionModel(lambda messages, info: ModelResponse(parts=[calls.pop(0)]))
    await Agent(model, tools=[write], capabilities=[Workstead("acme/other")]).run("Go", capabilities=[Workstead(ws)])
    assert ws.fs.listdir() == ["a"] and workstead.Home().list() == [ws.name]


async def test_file_work_and_simple_commands_start_no_container():
    async with workstead.aio.open("acme/test") as ws:
        workspace = Workspace(backend := WorksteadBackend(ws))
        await workspace.write_text("a/one", "hello")
        await workspace.copy("a", "b")
        await workspace.move("b/one", "c/two words")
        await workspace.remove("a")
        assert [entry.name for entry in await workspace.list_dir(".")] == ["b", "c"]
        assert (await workspace.run(["cat", "two words"], cwd="c")).stdout == "hello"
        await backend.close()
        assert (await ws.usage()).container_seconds == 0


@pytest.mark.parametrize("program", ["A=b", "if", "it's; true"])
async def test_a_programs_name_is_never_shell_syntax(ws, program):
    assert (await WorksteadBackend(ws).run([program])).exit_code == 127


async def test_a_run_that_went_wrong_never_reads_as_success(ws):
    backend = WorksteadBackend(ws)
    with pytest.raises(WorkspaceTimeoutError) as timeout:
        await backend.run("echo so far; sleep 600", shell=True, timeout=3)
    assert timeout.value.stdout == "so far\n"
    with pytest.raises(WorkspaceOutputLimitError) as flood:
        await backend.run("yes | head -c 20000000", shell=True)
    assert flood.value.stdout.startswith("y\ny\n")
    ws.policy.set(max_file_bytes=100)
    refused = await backend.run("python3 -c 'print(\"x\" * 200)' > big; true", shell=True)
    assert refused.exit_code == 126 and "big" in refused.stderr and "not saved" in refused.stderr


async def test_closing_a_given_workspace_makes_it_unavailable(ws):
    running = asyncio.ensure_future((backend := WorksteadBackend(ws)).run("touch up; sleep 600", shell=True))
    while not await backend.exists("/workspace/up"):
        await asyncio.sleep(0.05)
    await asyncio.to_thread(ws.close)
    for call in (running, backend.working_dir()):
        with pytest.raises(WorkspaceUnavailableError):
            await call


async def test_files_follow_a_running_command_which_stays_one_step(ws):
    backend = WorksteadBackend(ws)
    script = "touch first; until test -e /tmp/go; do sleep 0.05; done; touch second"
    running = asyncio.ensure_future(backend.run(script, shell=True, timeout=30))
    while not await backend.exists("/workspace/first"):
        await asyncio.sleep(0.05)
    await backend.write_bytes("/tmp/go", b"")
    assert (await running).exit_code == 0 and ws.fs.listdir() == ["first", "second"]
    ws.history.undo()
    assert ws.fs.listdir() == []


async def test_removing_the_working_directory_through_a_link_is_refused(ws):
    ws.fs.symlink("/", "root")
    with pytest.raises(ValueError, match="working directory"):
        await WorksteadBackend(ws).remove("/workspace/root/workspace")


def test_bad_arguments_are_named(ws):
    for arguments, options, words in (
        (["a/b/c"], {}, "not a valid name"),
        ([], {"templat": "x"}, "no option 'templat'"),
        ([ws], {"ttl": 1}, "already open"),
        (["a"], {"project": "b"}, "not both"),
        ([3], {}, "not int"),
    ):
        with pytest.raises(workstead.InvalidArgumentError, match=words):
            Workstead(*arguments, **options)


def test_idle_workspaces_are_closed_by_number_and_by_time(monkeypatch):
    monkeypatch.setattr(_lender, "_MOST_IDLE", 1)
    lender = _lender.Lender(Place({}), linger=600)
    with lender.lend("acme/busy", create=True) as busy:
        for name in ("acme/old", "acme/new"):
            with lender.lend(name, create=True):
                pass
        workstead.Home().delete("acme/old")
        with pytest.raises(workstead.BusyError):
            workstead.Home().delete("acme/new")
        assert busy.fs.listdir() == []
    lender.close()
    with _lender.Lender(Place({}), linger=0.05).lend("acme/new", create=False) as brief:
        pass
    with pytest.raises(workstead.ClosedError):
        for _ in range(600):
            brief.fs.listdir()
            time.sleep(0.05)
