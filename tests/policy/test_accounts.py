"""What the door and the runtime put on record."""

import asyncio
import gc
import threading

import pytest

import workstead
from helpers import eventually


def recorded(ws, op):
    return [record.target for record in ws.audit.records() if (record.op, record.outcome) == (op, "ok")]


def test_a_run_is_recorded_with_its_changes(ws, run):
    ws.fs.write_text("old", "")
    result = run("mv old new")
    mine = {(record.op, record.target) for record in ws.audit.records() if record.run == result.id}
    assert mine == {("run", "mv old new"), ("delete", "/workspace/old"), ("write", "/workspace/new")}


def test_files_that_were_only_read_ahead_are_not_recorded_as_read(ws):
    for name in ("a.txt", "b.txt", ".env"):
        ws.fs.write_text(name, "1\n")
    assert ws.run("for f in *.txt; do sort $f; done", backend="shell").stdout == "1\n1\n"
    assert sorted(recorded(ws, "read")) == ["/workspace/a.txt", "/workspace/b.txt"]
    assert ws.audit.alerts() == []


def test_tmp_is_recorded_too(ws):
    ws.run("echo 1 > /tmp/a; cat /tmp/a; rm /tmp/a", backend="shell")
    assert recorded(ws, "write") == recorded(ws, "read") == recorded(ws, "delete") == ["/tmp/a"]


def test_failed_calls(ws):
    ws.tools.call("read", {"path": "missing"})
    ws.tools.call("ls", {})
    with pytest.raises(PermissionError):
        ws.fs.read_text("/etc/passwd")
    found = [(record.op, record.target, record.outcome) for record in ws.audit.records()]
    assert found == [("read", "/workspace/missing", "error"), ("read", "/etc/passwd", "denied")]


def test_the_cpu_time_of_background_processes_is_counted(ws):
    spin = "python -c 'import time\nwhile time.process_time() < 0.5: pass\nprint(flush=True); time.sleep(100)' &"
    ws.run(f"mkfifo /tmp/f; exec 4<>/tmp/f >&4; {spin}\nread <&4")
    assert ws.usage().cpu_seconds >= 0.45


def test_a_workspace_that_is_dropped_unclosed_still_records_its_reads(home):
    with workstead.open("dropped") as ws:
        ws.fs.write_text("a", "1")
    assert workstead.open("dropped").fs.read_text("a") == "1"
    gc.collect()
    eventually(lambda: b'"read"' in (home / "audit/default/dropped.jsonl").read_bytes())


def test_a_source_that_was_cut_says_so(ws):
    ws.run("true " + "x" * 5000)
    assert recorded(ws, "run")[0].endswith("x…")


def test_following_from_asyncio_ends_with_its_reader():
    async def main():
        async with workstead.aio.open("acme/async") as ws:
            await ws.fs.write_text("a", "")
            assert [record.target async for record in ws.audit.follow(after=0, timeout=0)] == ["/workspace/a"]
            before = set(threading.enumerate())
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(anext(ws.audit.follow(op="alert")), 0.2)
            eventually(
                lambda: all(thread.name.startswith("workstead") for thread in set(threading.enumerate()) - before)
            )

    asyncio.run(main())
