"""Each supported call through the asynchronous SDK and the JavaScript one."""

import asyncio
import os
import shutil
import subprocess
from pathlib import Path

import e2b
import httpx
import pytest
from e2b import AsyncSandbox, PtySize

from .conftest import settings_for

INSTALLED = Path(__file__).parents[2] / ".cache/e2b-js/node_modules"


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


@pytest.fixture
def template(admin, project):
    with admin.open(f"{project}/setup") as ws:
        ws.fs.write_text("from-template", "yes")
        ws.save_template("tools")


@pytest.mark.asyncio
async def test_the_life_of_an_async_sandbox(template):
    sandbox = await AsyncSandbox.create("tools", metadata={"a": "b"}, network={"allow_out": ["example.com"]})
    await sandbox.set_timeout(900)
    await sandbox.update_network({"allow_out": ["example.org"]})
    info = await sandbox.get_info()
    assert (info.metadata, info.network) == ({"a": "b"}, {"allow_out": ["example.org"]})
    assert (await sandbox.pause(), await sandbox.is_running()) == (True, False)
    assert [each.state for each in await AsyncSandbox.list().next_items()] == ["paused"]
    again = await AsyncSandbox.connect(sandbox.sandbox_id)
    assert await again.files.read("from-template") == "yes"
    with pytest.raises(e2b.SandboxException, match="does not support"):
        await again.get_metrics()
    await again.set_paused_retention(3600)
    [fork], snapshot = await again.fork(), await again.create_snapshot()
    assert await fork.files.exists("from-template") and await fork.kill()
    assert await AsyncSandbox.list_snapshots().next_items() == [snapshot]
    assert await AsyncSandbox.delete_snapshot(snapshot.snapshot_id)
    assert (await again.kill(), await again.kill()) == (True, False)


@pytest.mark.asyncio
async def test_async_commands_and_terminals():
    lifecycle = {"on_timeout": "pause", "auto_resume": True}
    async with await AsyncSandbox.create(envs={"A": "a"}, lifecycle=lifecycle) as sandbox:
        await sandbox.pause()
        results = await asyncio.gather(*(sandbox.commands.run(f"echo $A'{n}'") for n in range(10)))
        assert [each.stdout for each in results] == [f"a{n}\n" for n in range(10)]
        await sandbox.git.init("/home/user/repo")
        assert (await sandbox.git.status("/home/user/repo")).is_clean
        running = await sandbox.commands.run("cat", background=True, stdin=True)
        await running.disconnect()
        again = await sandbox.commands.connect(running.pid)
        await sandbox.commands.send_stdin(running.pid, "one ")
        streamed = sandbox.commands.stream_input(running.pid)
        await streamed.send("two")
        await streamed.close()
        await sandbox.commands.close_stdin(running.pid)
        assert (await again.wait()).stdout == "one two"
        sleeping = await sandbox.commands.run("sleep 100", background=True)
        assert [each.pid for each in await sandbox.commands.list()] == [sleeping.pid]
        assert await sleeping.kill()

        seen = bytearray()
        terminal = await sandbox.pty.create(PtySize(rows=24, cols=80), on_data=lambda data: None)
        await terminal.disconnect()
        await sandbox.pty.connect(terminal.pid, on_data=seen.extend)
        await sandbox.pty.resize(terminal.pid, PtySize(rows=11, cols=22))
        await sandbox.pty.send_stdin(terminal.pid, b"stty size\n")
        await until(lambda: b"11 22" in seen)
        assert await sandbox.pty.kill(terminal.pid)


@pytest.mark.asyncio
async def test_async_files_and_watching():
    async with await AsyncSandbox.create() as sandbox:
        files, events, ends = sandbox.files, [], []
        assert await files.make_dir("d")
        watcher = await files.watch_dir("d", on_event=events.append, recursive=True)
        await files.write_files([{"path": "d/a", "data": "1"}, {"path": "d/e/b", "data": b"2"}])
        await files.write("d/a", "3", gzip=True)
        await files.rename("d/a", "d/c")
        await files.remove("d/e")
        assert ([each.name for each in await files.list("d")], await files.exists("d/a")) == (["c"], False)
        assert ((await files.get_info("d/c")).size, await files.read("d/c")) == (1, "3")
        assert httpx.get(sandbox.download_url("d/c"), trust_env=False).text == "3"
        await until(lambda: ("remove", "e") in [(each.type.value, each.name) for each in events])
        await watcher.stop()
        await files.watch_dir("d", on_event=events.append, on_exit=ends.append)
    await until(lambda: ends)
    assert isinstance(ends[0], e2b.SandboxNotRunningException)


def test_javascript(server, key, template, tmp_path):
    assert INSTALLED.is_dir(), "Install E2B's JavaScript SDK: `sh scripts/install-e2b-js.sh`."
    (tmp_path / "node_modules").symlink_to(INSTALLED)
    script = shutil.copy(Path(__file__).with_name("js") / "calls.mjs", tmp_path)
    env = {"PATH": os.environ["PATH"]} | settings_for(server, key)
    done = subprocess.run(["node", "--test-reporter=tap", script], env=env, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0 and "# pass 7" in done.stdout, done.stdout + done.stderr
