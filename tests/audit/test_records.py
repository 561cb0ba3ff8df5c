import hashlib
import json
import os
import stat
import threading
import time
import tracemalloc

import pytest

import workstead
from helpers import eventually, folder_of
from workstead._audit import recorder as recording


def seen(audit, **filters):
    return [(record.op, record.target) for record in audit.records(**filters)]


def test_each_use_is_on_record_in_order_with_who_did_it():
    began = time.time()
    with workstead.open("acme/test", actor="agent-7") as ws:
        ws.fs.write_text("a", "1")
        ws.fs.read_text("a")
        ws.fs.write_text("b", "2")
        ws.fs.read_text("b")
        run = ws.run("rm a", backend="container")
        ws.history.undo(run.id)
        records = ws.audit.records()
    a, b = "/workspace/a", "/workspace/b"
    assert [(record.op, record.target) for record in records] == [
        *[("write", a), ("read", a), ("write", b), ("read", b)],
        *[("run", "rm a"), ("delete", a), ("undo", run.id), ("write", a)],
    ]
    assert [record.seq for record in records] == list(range(1, 9))
    assert [record.seq for record in records if record.run == run.id] == [5, 6]
    assert {(record.actor, record.workspace, record.outcome) for record in records} == {("agent-7", "acme/test", "ok")}
    assert all(began - 1e-5 <= record.at <= time.time() for record in records)


def test_filters(ws, recorder):
    for name in "abc":
        recorder.note("read", name, run="one")
    recorder.record("write", "d", "denied")
    middle = time.time()
    time.sleep(0.002)
    recorder.note("read", "e", "error", "two")
    assert seen(ws.audit, run="one", limit=2) == [("read", "b"), ("read", "c")]
    assert seen(ws.audit, outcome="denied") == seen(ws.audit, op="write") == [("write", "d")]
    assert seen(ws.audit, since=middle + 0.001) == [("read", "e")]
    assert ws.audit.records(limit=0) == [] and ws.audit.records(limit=10**30) == ws.audit.records()


@pytest.mark.parametrize("given", [{"limit": -1}, {"limit": 1.5}, {"since": "now"}, {"outcome": "no"}, {"op": ["run"]}])
def test_a_filter_that_could_match_nothing_is_refused(ws, given):
    with pytest.raises(workstead.InvalidArgumentError, match=next(iter(given))):
        ws.audit.records(**given)


def test_any_name_comes_back_as_it_was_and_long_text_is_cut(ws, recorder, log):
    names = [b"caf\xe9", b'a"\n}\\\r\x1b[2J', "日本語 🎉".encode()]
    for name in names:
        ws.fs.write_bytes(name, b"")
    recorder.record("request", "🎉" * 1_000_000, "denied", detail="\0" * 1_000_000)
    *written, long = ws.audit.records()
    assert [os.fsencode(record.target) for record in written] == [b"/workspace/" + name for name in names]
    assert (long.target, long.detail) == ("🎉" * 4096 + "…", "\0" * 1024 + "…")
    assert log.read_bytes().count(b"\n") == 4 and ws.audit.verify()


def test_many_targets_share_short_lines_and_a_limit_reads_few_of_them(ws, recorder, log):
    paths = [f"/workspace/node_modules/some-package/lib/{number}.js" for number in range(60_000)]
    with recorder.store.exclusive():
        recorder.enclose([recording.Entry("write", paths[:40_000])], "step", None, None)
    for path in paths[40_000:]:
        recorder.note("read", path)
    assert [record.target for record in ws.audit.records()] == paths
    lines = log.read_bytes().splitlines()
    assert len(lines) < 1000 and max(map(len, lines)) < 40_000
    assert ws.audit.records(limit=5000) == ws.audit.records()[-5000:]
    tracemalloc.start()
    try:
        assert seen(ws.audit, op="write", limit=1) == [("write", paths[39_999])]
        assert ws.audit.verify().records == 60_000
        assert tracemalloc.get_traced_memory()[1] < log.stat().st_size / 4
    finally:
        tracemalloc.stop()


def test_the_format_is_as_the_manual_says_and_private(ws, log):
    ws.run("echo a > a; echo b > b; cat a")
    hash = hashlib.sha256(b"acme/test").hexdigest()
    newest = ws.audit.records()[-1]
    for line in log.read_bytes().splitlines():
        hash = hashlib.sha256(hash.encode() + line.rpartition(b',"hash":')[0]).hexdigest()
        assert json.loads(line)["hash"] == hash
    head = log.with_suffix(".head")
    assert json.loads(head.read_text()) == {"seq": newest.seq, "hash": hash, "size": log.stat().st_size}
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (log, head, log.parent, log.parent.parent)]
    assert modes == [0o600, 0o600, 0o700, 0o700]


def test_records_reach_the_log_unasked_and_then_nothing_is_left_running(ws, recorder, log):
    ws.fs.write_text("a", "1")
    eventually(lambda: log.exists() and b"/workspace/a" in log.read_bytes())
    eventually(lambda: not any(thread.name == "workstead-timer" for thread in threading.enumerate()))
    eventually(lambda: recorder._timer is None)


def test_a_step_that_fails_leaves_no_record_but_its_denial_stays(ws, recorder):
    with pytest.raises(ZeroDivisionError), recorder.store.exclusive():
        recorder.enclose([recording.Entry("write", ["a"])], "step", None, None, "runs.shell")
        recorder.record("write", "b", "denied")
        assert ws.audit.records() == []
        raise ZeroDivisionError
    assert (seen(ws.audit), ws.usage().runs) == ([("write", "b")], {})


def test_records_past_what_can_be_held_are_counted_aloud(ws, recorder):
    with recorder.store.exclusive():
        for _ in range(50_007):
            recorder.note("read", "a")
    assert len(ws.audit.records(op="read")) == 50_000
    assert [alert.detail for alert in ws.audit.alerts()] == ["7 records were lost, because they could not be saved."]


def test_following_yields_what_comes_and_ends_with_the_workspace(ws):
    ws.fs.write_text("before", "")
    following = ws.audit.follow(op="write")
    with workstead.open("acme/test") as other:
        other.fs.write_text("first", "")
    assert next(following).target == "/workspace/first"
    assert [record.seq for record in ws.audit.follow(after=1, timeout=0)] == [2]
    ws.fs.write_text("second", "")
    ws.close()
    assert [record.target for record in following] == ["/workspace/second"]


def test_following_can_be_ended_from_another_thread(ws):
    following = ws.audit._follow(stop := threading.Event(), op="alert")
    threading.Timer(0.05, stop.set).start()
    assert list(following) == []


def test_the_log_outlives_gc_and_deletion_and_a_namesake_carries_it_on():
    home = workstead.Home()
    with workstead.open("acme/test") as ws:
        ws.fs.write_text("a", "1")
    home.gc(keep_steps=0, keep_seconds=0)
    home.delete("acme/test")
    with workstead.open("acme/test", ttl=0) as ws:
        ws.fs.write_text("b", "1")
        assert ws.audit.verify()
    assert home.gc().workspaces_deleted == ["acme/test"]
    audit, deleted = home.audit("acme/test"), ("delete_workspace", "acme/test")
    assert seen(audit) == [("write", "/workspace/a"), deleted, ("write", "/workspace/b"), deleted]
    assert audit.records(limit=1)[0].detail == "Its ttl had passed." and audit.verify()
    with pytest.raises(workstead.NotFoundError):
        home.audit("acme/never")


def test_a_damaged_database_leaves_the_log_readable_and_can_be_deleted(ws, home, caplog):
    ws.fs.write_text("a", "1")
    ws.close()
    (folder_of(home) / "workspace.db").write_bytes(b"damaged" * 1000)
    audit = workstead.Home().audit("acme/test")
    assert seen(audit) == [("write", "/workspace/a")] and "damaged" in caplog.text
    workstead.Home().delete("acme/test")
    assert "may be missing" in audit.records()[-1].detail and audit.verify()


def test_forks_and_archives_start_with_nothing_on_record(ws, tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "DRAIN_SECONDS", 600)
    ws.run("echo a > a")
    ws.audit.records()
    ws.run("echo still in the outbox")
    workstead.Home().archive("acme/test", tmp_path / "archive.gz")
    assert seen(ws.audit, limit=1) == [("archive", str(tmp_path / "archive.gz"))]
    workstead.Home().unarchive("acme/copy", tmp_path / "archive.gz")
    with ws.fork("acme/fork") as fork, workstead.open("acme/copy") as copy:
        for new in (fork, copy):
            assert (new.audit.records(), new.usage().runs, new.usage().stored_bytes) == ([], {}, 2)
            new.fs.write_text("b", "")
            assert (new.audit.verify().problems, new.audit.verify().records) == ([], 1)
