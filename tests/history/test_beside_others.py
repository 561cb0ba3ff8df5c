"""History while commands, other handles and other processes are at work."""

import gzip
import os
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import workstead
from helpers import PROGRAM, cli, eventually, folder_of


def in_the_background(ws, home, script):
    ws.run(f"(until [ -e /tmp/go ]; do sleep 0.01; done; {script}; touch /tmp/done; sleep 100) &")
    (folder_of(home) / "tmp/go").touch()
    eventually((folder_of(home) / "tmp/done").exists)


def test_a_restore_from_elsewhere_takes_back_background_writes(ws, home):
    ws.fs.write_text("keep", "good")
    ws.history.snapshot("clean")
    in_the_background(ws, home, "echo bad > keep; touch junk")
    assert b"still running" in cli("restore", "acme/test", "clean").stderr
    assert (ws.fs.listdir(), ws.run("cat keep").stdout) == (["keep"], "good")


def test_a_restore_takes_back_what_a_run_has_written_so_far(ws):
    ws.fs.write_text("keep", "good")
    ws.history.snapshot("clean")
    run = ws.runtime.exec("echo bad > keep; echo up; read", stdin=workstead.PIPE)
    next(iter(run))
    assert "still running" in ws.history.restore("clean").notices[0]
    run.close_stdin()
    run.result()
    assert ws.fs.read_text("keep") == "good"


def test_an_archive_has_background_writes(ws, home, tmp_path):
    in_the_background(ws, home, "echo late > f")
    workstead.Home().archive("acme/test", tmp_path / "a.gz")
    workstead.Home().unarchive("back", tmp_path / "a.gz")
    assert cli("cat", "back", "f").stdout == b"late\n"


def test_undo_passes_over_a_servers_log(ws, home):
    ws.fs.write_text("src", "x")
    ws.run("(while :; do echo line >> log; sleep 0.01; done) & until [ -e log ]; do sleep 0.01; done")
    ws.fs.remove("src")
    time.sleep(0.1)
    ws.history.undo()
    assert ws.fs.exists("src")


def test_undoing_a_shared_step_says_so(ws):
    slow = ws.runtime.exec("touch a; echo up; read; touch b", stdin=workstead.PIPE)
    next(iter(slow))
    other = ws.run("true", backend="container")
    slow.close_stdin()
    assert other.id in ws.history.undo(slow.result().id).notices[0]


def test_a_damaged_workspace_never_replaces_a_good_archive(ws, home, tmp_path):
    ws.fs.write_text("f", "old")
    ws.fs.write_text("f", "new")
    workstead.Home().archive("acme/test", tmp_path / "a.gz")
    good = (tmp_path / "a.gz").read_bytes()
    with closing(sqlite3.connect(folder_of(home) / "workspace.db", isolation_level=None)) as raw:
        raw.execute("UPDATE chunks SET data = x'00' WHERE data = CAST('old' AS BLOB)")
    with pytest.raises(workstead.FormatError, match="no archive was written"):
        workstead.Home().archive("acme/test", tmp_path / "a.gz")
    assert (tmp_path / "a.gz").read_bytes() == good


def test_an_archive_lacks_what_came_from_a_template_and_was_forgotten(ws, tmp_path):
    ws.fs.write_text(".env", "the-real-secret")
    with ws.fork("thin") as thin:
        thin.fs.remove(".env")
    workstead.Home().gc(keep_steps=0, keep_seconds=0)
    workstead.Home().archive("thin", tmp_path / "a.gz")
    assert b"the-real-secret" not in gzip.decompress((tmp_path / "a.gz").read_bytes())


def test_a_crash_does_not_count_as_idleness():
    script = "import os, time, workstead; ws = workstead.open('brief', ttl=1); time.sleep(1.2); os._exit(0)"
    subprocess.run([sys.executable, "-c", script], check=True)
    assert workstead.Home().gc().workspaces_deleted == []
    assert eventually(lambda: workstead.Home().gc().workspaces_deleted) == ["default/brief"]


def test_opening_while_gc_deletes_makes_it_anew():
    def use(_):
        with workstead.open("brief", ttl=0) as ws:
            return ws.fs.listdir()

    with ThreadPoolExecutor(2) as pool:
        collecting = pool.submit(lambda: [workstead.Home().gc() for _ in range(100)])
        assert list(map(use, range(60))) == [[]] * 60
        collecting.result()


def test_mounts_set_up_at_once_or_changed_elsewhere(ws, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/f").write_text("x")

    def use(_):
        with workstead.open("acme/test", mounts={"data": tmp_path / "data"}) as other:
            return other.fs.read_text("data/f")

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(use, range(8))) == ["x"] * 8
    with pytest.raises(workstead.ClosedError, match="mounts"):
        ws.fs.write_text("data/hidden", "y")


@pytest.mark.parametrize("suspended", ["owner", "guest"])
def test_a_suspended_process_does_not_hold_the_other(ws, suspended):
    if suspended == "guest":
        ws.run("sleep 100 &")
    command = [PROGRAM, "exec", "acme/test", "echo up; sleep 100"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as other:
        try:
            other.stdout.readline()
            if suspended == "owner":
                run = ws.runtime.exec("echo up; sleep 100", timeout=3)
                next(iter(run))
            os.kill(other.pid, signal.SIGSTOP)
            if suspended == "owner":
                assert run.result(30).status == "lost"
            ws.close()
        finally:
            other.kill()
