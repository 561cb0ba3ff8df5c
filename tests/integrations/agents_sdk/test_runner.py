"""The SDK's real agent loop, on its scripted model."""

import base64
import json
import subprocess
import sys

import pytest
from agents import RunConfig, Runner, function_tool
from agents.sandbox import Manifest, SandboxAgent, SandboxRunConfig
from agents.sandbox.entries import Dir, File, LocalDir, LocalFile
from agents.testing import ScriptedModel, assistant_message, function_call
from openai.types.responses import ResponseCustomToolCall

import workstead
from integrations import triage
from workstead.integrations.openai_agents import WorksteadSandboxClient

PNG = base64.b64decode("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==")


def shell(cmd, **arguments):
    return lambda id: function_call("exec_command", {"cmd": cmd, "yield_time_ms": 30_000, **arguments}, call_id=id)


def patch(body):
    text = f"*** Begin Patch\n{body}*** End Patch\n"
    return lambda id: ResponseCustomToolCall(type="custom_tool_call", name="apply_patch", input=text, call_id=id)


def tool(name, **arguments):
    return lambda id: function_call(name, arguments, call_id=id)


def run(client, *calls, cwd=None, **agent):
    model = ScriptedModel([*([call(f"call-{n}")] for n, call in enumerate(calls)), [assistant_message("Done.")]])
    config = RunConfig(sandbox=SandboxRunConfig(client=client, cwd=cwd))
    result = Runner.run_sync(SandboxAgent(name="Fixer", model=model, **agent), "Go.", run_config=config, max_turns=30)
    return result, [item["output"] for item in model.calls[-1].input if "output" in item]


def test_the_triage_task(ws, tmp_path):
    triage.prepare(ws, tmp_path)
    result, shown = run(
        WorksteadSandboxClient(ws),
        patch("*** Add File: BUG_REPORT.md\n" + "".join(f"+{line}\n" for line in triage.REPORT.split("\n"))),
        shell(triage.CLONE),
        shell(triage.TEST),
        patch(f"*** Update File: {triage.BUGGY_FILE}\n@@\n-    return {triage.WRONG}\n+    return {triage.RIGHT}\n"),
        shell(triage.TEST),
    )
    assert result.final_output == "Done."
    triage.check(ws, shown)
    assert "exited with code 1" in shown[2] and "exited with code 0" in shown[4]


def test_file_work_and_everyday_commands_start_no_container(tmp_path):
    (tmp_path / "source").mkdir()
    (tmp_path / "source/dot.png").write_bytes(PNG)
    entries = {
        "app": Dir(children={"a.py": File(content=b"one\n"), "old": File(content=b""), "art": LocalDir(src="source")}),
        "copy.png": LocalFile(src="source/dot.png"),
    }
    _, shown = run(
        WorksteadSandboxClient("acme/kept"),
        patch("*** Update File: a.py\n*** Move to: lib/b.py\n@@\n-one\n+two\n*** Delete File: old\n"),
        tool("view_image", path="art/dot.png"),
        shell("grep -rn 'tw.*' lib"),
        shell("cat b.py", workdir="lib", login=False),
        shell("ls -1 | head -n 5", shell="/bin/bash"),
        shell("cat > c.py <<'EOF'\nprint('why?\\n')  # echo\nEOF\necho 'made?'", shell="sh"),
        default_manifest=Manifest(entries=entries),
        cwd="app",
    )
    assert base64.b64encode(PNG).decode() in shown[1][0]["image_url"]
    assert [text.split("Output:\n")[1] for text in shown[2:]] == ["lib/b.py:1:two\n", "two\n", "art\nlib\n", "made?\n"]
    with workstead.open("acme/kept", create=False) as ws:
        assert ws.fs.read_bytes("copy.png") == PNG
        assert (ws.usage().container_seconds, ws.usage().runs) == (0, {"shell": 4})
    assert not list((tmp_path / "state").rglob("*.tar"))


def test_the_model_is_told_of_refusals_and_its_run_goes_on(ws):
    ws.fs.write_text("kept", "1")
    ws.policy.set(read_only=["kept"], max_file_bytes=100)
    result, shown = run(
        WorksteadSandboxClient(ws),
        shell("seq 1000; seq 1000 > big", max_output_tokens=5),
        patch("*** Delete File: kept\n"),
        patch("*** Add File: kept\n+2\n"),
        shell("echo \0"),
    )
    assert "exited with code 126" in shown[0] and "was refused" in shown[0] and "big" in shown[0]
    assert "Could not write" in shown[1] and "already exists" in shown[2] and "exited with code 126" in shown[3]
    assert (result.final_output, ws.fs.listdir(), ws.fs.read_text("kept")) == ("Done.", ["kept"], "1")


def test_run_as_is_refused():
    with pytest.raises(workstead.InvalidArgumentError, match="run_as"):
        run(WorksteadSandboxClient(), run_as="reviewer")
    assert workstead.Home().list() == []


def test_a_missing_sdk_names_the_extra():
    program = "import sys; sys.modules['agents'] = None; import workstead.integrations.openai_agents"
    assert b"workstead[openai-agents]" in subprocess.run([sys.executable, "-c", program], capture_output=True).stderr


RESUME = """
import asyncio, json, sys
from agents import RunConfig, Runner, RunState, function_tool
from agents.sandbox import SandboxAgent, SandboxRunConfig
from agents.testing import ScriptedModel, assistant_message, function_call
from workstead.integrations.openai_agents import WorksteadSandboxClient

@function_tool(needs_approval=True)
def ask() -> str:
    return "yes"

async def main():
    read = function_call("exec_command", {"cmd": "cat note"}, call_id="later")
    model = ScriptedModel([[read], [assistant_message("Done.")]])
    agent = SandboxAgent(name="Fixer", model=model, tools=[ask])
    state = await RunState.from_json(agent, json.load(sys.stdin))
    state.approve(state.get_interruptions()[0])
    client = WorksteadSandboxClient(*sys.argv[1:])
    await Runner.run(agent, state, run_config=RunConfig(sandbox=SandboxRunConfig(client=client)))
    print(model.calls[-1].input[-1]["output"])

asyncio.run(main())
"""


@pytest.mark.parametrize("names", [[], ["acme/kept"]])
def test_a_run_that_waits_for_approval_resumes_in_another_process(names, home):
    @function_tool(needs_approval=True)
    def ask() -> str:
        return "yes"

    manifest = Manifest(entries={"note": File(content=b"first\n")})
    calls = shell("echo second >> note"), tool("ask")
    result, _ = run(WorksteadSandboxClient(*names), *calls, tools=[ask], default_manifest=manifest)
    stored = json.dumps(result.to_state().to_json())
    assert str(home) not in stored and workstead.Home().list() == names
    resumed = subprocess.run([sys.executable, "-c", RESUME, *names], input=stored, capture_output=True, text=True)
    assert resumed.stdout.endswith("Output:\nfirst\nsecond\n\n"), resumed.stderr
    assert workstead.Home().list() == names
