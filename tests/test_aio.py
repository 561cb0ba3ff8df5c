import asyncio
import inspect

import pytest

import workstead
from helpers import descendants, eventually
from workstead import aio


@pytest.mark.parametrize("name", [name for name in aio.__all__ if name[0].isupper() and name != "File"])
def test_every_public_member_is_there_with_the_same_parameters(name):
    blocking, awaitable = getattr(workstead, name), getattr(aio, name)
    members = [member for member in dir(blocking) if not member.startswith("_")]
    assert members
    for member in members:
        if inspect.isfunction(getattr(blocking, member)):
            expected, found = (inspect.signature(getattr(side, member)).parameters for side in (blocking, awaitable))
            assert list(found) == [parameter for parameter in expected if not parameter.startswith("_")]
        elif member not in ("artifacts", "audit", "egress", "git", "history", "policy", "secrets", "tools"):
            assert hasattr(awaitable, member)


def test_the_main_job():
    async def job():
        async with await aio.open("acme/async") as ws:
            await ws.fs.write_text("d/a.py", "print(6 * 7)\n")
            assert (await ws.run("python d/a.py")).stdout == "42\n"
            assert "print" in (await ws.tools.call("read", {"path": "d/a.py"})).text
            assert [folder async for folder, _, _ in ws.fs.walk()] == [".", "./d"]
            async with ws.fs.open("lines", "w") as file:
                await file.write("one\ntwo\n")
        async with aio.open("acme/async") as ws, ws.fs.open("lines") as file:
            assert [line async for line in file] == ["one\n", "two\n"]
            with pytest.raises(FileNotFoundError):
                await ws.fs.read_text("missing")

    asyncio.run(job())


def test_many_runs_wait_at_once_without_blocking_the_loop():
    async def job():
        async with aio.open("many") as ws:
            runs = [await ws.runtime.exec("read word; echo $word", stdin=workstead.PIPE) for _ in range(80)]
            waiting = asyncio.gather(*(run.result() for run in runs))
            await asyncio.sleep(0)
            for number, run in enumerate(runs):
                await run.write(f"{number}\n")
            assert [int(result.stdout) for result in await waiting] == list(range(80))
            assert [event async for event in runs[7]] == [("stdout", b"7\n")]

    asyncio.run(job())


@pytest.mark.parametrize("through", ["run", "tool"])
def test_cancelling_kills_the_command(through):
    def sleeping():
        return ["sleep", "1003", ""] in (line.split("\0") for line in descendants().values())

    async def job():
        async with aio.open("cancelled") as ws:
            call = ws.run("sleep 1003") if through == "run" else ws.tools.call("exec", {"command": "sleep 1003"})
            task = asyncio.create_task(call)
            await asyncio.to_thread(eventually, sleeping)
            task.cancel()
            await asyncio.to_thread(eventually, lambda: not sleeping())
            assert task.cancelled()

    asyncio.run(job())


def test_on_output_may_be_a_coroutine():
    seen = []

    async def note(event):
        seen.append(event.data)

    async def job():
        async with aio.open("callback") as ws:
            await ws.run("echo hi", on_output=note)

    asyncio.run(job())
    assert seen == [b"hi\n"]
