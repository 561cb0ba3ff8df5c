import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import workstead
from crashes.test_write_points import shim  # noqa: F401
from helpers import eventually, folder_of
from workstead._audit import recorder as recording


def python(*arguments, **env):
    env = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1]), **env}
    return subprocess.run([sys.executable, *map(str, arguments)], env=env, capture_output=True, text=True)


def targets(audit):
    assert audit.verify().problems == []
    return [record.target.removeprefix("/workspace/") for record in audit.records()]


@pytest.mark.parametrize("mode", ["kill", "faults"])
@pytest.mark.parametrize("scenario", ["first", "later", "delete"])
def test_each_record_is_logged_once_whichever_write_is_interrupted(shim, tmp_path, scenario, mode):  # noqa: F811
    done = python("-m", "audit.interrupted", tmp_path, scenario, mode, LD_PRELOAD=shim)
    assert done.returncode == 0, done.stderr[-3000:]
    assert int(done.stdout.split()[0]) >= 5


def test_what_a_kill_left_in_the_outbox_drains_at_the_next_open(log):
    source = "import os, workstead; ws = workstead.open('acme/test'); ws.run('echo > a'); os.kill(os.getpid(), 9)"
    assert python("-c", source).returncode == -9
    with workstead.open("acme/test") as ws:
        eventually(lambda: log.exists() and b"/workspace/a" in log.read_bytes())
        assert (targets(ws.audit), ws.usage().runs) == (["echo > a", "a"], {"shell": 1})


@pytest.mark.parametrize("left", ["everything", "half a line", "a line and a half", "a hole"])
def test_a_power_cut_that_undoes_the_end_of_a_drain_repeats_nothing(home, log, tmp_path, monkeypatch, left):
    monkeypatch.setattr(recording, "DRAIN_SECONDS", 600)
    head = log.with_suffix(".head")
    with workstead.open("acme/test") as ws:
        ws.fs.write_text("a", "")
        ws.audit.records()
        for name in "bcd":
            ws.fs.write_text(name, "")
        ws._ledger.store.database.query("VACUUM INTO ?", (str(tmp_path / "before.db"),))
        old_head = head.read_bytes()
    shutil.copy(tmp_path / "before.db", folder_of(home) / "workspace.db")
    a, b, c, d = log.read_bytes().splitlines(keepends=True)
    if left != "everything":
        head.write_bytes(old_head)
        tails = {"half a line": b[:50], "a line and a half": b + c[:50], "a hole": b + bytes(len(c)) + d}
        log.write_bytes(a + tails[left])
    with workstead.open("acme/test") as ws:
        ws.fs.write_text("e", "")
        assert targets(ws.audit) == list("abcde")


def test_processes_and_threads_share_one_chain(ws):
    source = """if True:
        import sys, workstead
        with workstead.open("acme/test") as ws:
            for number in range(40):
                ws.fs.write_text(f"{sys.argv[1]}{number}", "")
                ws.audit.records(limit=1)
    """

    def here(prefix):
        for number in range(40):
            ws._ledger.recorder.record("request", f"{prefix}{number}")
            assert ws.audit.verify().problems == []

    with ThreadPoolExecutor(4) as pool:
        elsewhere = [pool.submit(python, "-c", source, prefix) for prefix in "ab"]
        list(pool.map(here, "cd"))
    assert [future.result().stderr for future in elsewhere] == ["", ""]
    assert sorted(targets(ws.audit)) == sorted(f"{prefix}{number}" for prefix in "abcd" for number in range(40))


def test_a_forked_child_repeats_nothing_that_its_parent_held(ws, recorder):
    recorder.note("read", "held")
    if not (child := os.fork()):
        try:
            ws.fs.write_text("child", "")
            recorder.close()
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    ws.fs.write_text("parent", "")
    assert sorted(targets(ws.audit)) == ["child", "held", "parent"]


def test_a_log_that_cannot_be_written_holds_no_step_up_and_catches_up(home, caplog):
    with workstead.open("acme/test") as ws:
        (home / "audit").write_text("in the way")
        ws.fs.write_text("a", "")
        ws.usage(), ws.usage()
    assert len(caplog.records) == 1 and "behind" in caplog.text
    ws._ledger.recorder.record("read", "after closing")
    (home / "audit").unlink()
    assert targets(workstead.Home().audit("acme/test")) == ["a"]


def test_an_outbox_larger_than_a_page_drains_whole(ws, recorder):
    paths = [f"{number:04000}" for number in range(5000)]
    with recorder.store.exclusive():
        recorder.enclose([recording.Entry("write", paths)], "step", None, None)
    assert targets(ws.audit) == paths


def test_a_damaged_row_of_the_outbox_raises_an_alert_and_blocks_no_other(ws, recorder):
    with recorder.store.exclusive():
        ws.fs.write_text("a", "")
        recorder.store.database.query("UPDATE outbox SET body = substr(body, 1, 30)")
    ws.fs.write_text("b", "")
    assert [record.op for record in ws.audit.records()] == ["alert", "write"] and ws.audit.verify()
