import os
from types import SimpleNamespace

import pytest

import workstead
from helpers import eventually, folder_of, stored_tree
from workstead._fs.mirror import checkout

BACKENDS = pytest.mark.parametrize("backend", ["shell", "container"])


def both_trees(files):
    holder = SimpleNamespace(fs=files)
    return stored_tree(holder), stored_tree(holder, "/home/agent")


@BACKENDS
def test_a_run_is_one_step_that_covers_both_trees(ws, backend):
    ws.fs.write_text("src/a", "keep\n")
    ws.fs.write_text("/home/agent/.rc", "old\n")
    before = both_trees(ws.fs)
    result = ws.run("rm -r src; echo new > /home/agent/.rc; echo x > junk; echo y > /tmp/y; exit 3", backend=backend)
    step = ws.history.steps()[-1]
    assert (step.id, step.op, step.backend, step.status, step.exit_code) == (result.id, "run", backend, "completed", 3)
    assert step.changes == [
        ("/home/agent/.rc", "modified"),
        ("/workspace/junk", "added"),
        ("/workspace/src", "removed"),
        ("/workspace/src/a", "removed"),
    ]
    ws.history.undo(result.id)
    assert both_trees(ws.fs) == before
    assert ws.run("ls; cat src/a ~/.rc /tmp/y", backend="container").stdout == "src\nkeep\nold\ny\n"


def test_a_restore_is_undone_and_redone(ws):
    ws.run("mkdir -p d/e; echo 1 > d/e/f; ln d/e/f hard; ln -s d soft; echo rc > ~/.rc", backend="container")
    ws.history.snapshot("early")
    early = both_trees(ws.fs)
    ws.run("mv d moved; echo 2 >> hard; rm soft ~/.rc; mkdir soft; echo 3 > d; chmod 700 moved", backend="container")
    late = both_trees(ws.fs)
    assert both_trees(ws.history.at("early")) == early
    assert ws.history.restore("early").op == "restore" and both_trees(ws.fs) == early
    undone = ws.history.undo()
    assert both_trees(ws.fs) == late
    ws.history.undo(undone)
    assert both_trees(ws.fs) == early
    assert ws.run("echo 4 >> hard; cat soft/e/f", backend="container").stdout == "1\n4\n"


def test_undo_refuses_by_name_and_spares_other_work(ws):
    first = ws.run("echo 1 > a; echo 1 > b")
    second = ws.run("echo 2 > b")
    ws.fs.write_text("other", "mine")
    with pytest.raises(workstead.ConflictError, match="/workspace/b") as refusal:
        ws.history.undo(first.id)
    assert refusal.value.paths == ("/workspace/b",) and ws.fs.listdir() == ["a", "b", "other"]
    ws.history.undo(second.id)
    ws.history.undo(first.id)
    assert ws.fs.listdir() == ["other"]


def test_undoing_again_goes_further_back_past_steps_that_left_no_change(ws):
    ws.fs.write_text("f", "1")
    ws.run("echo x > passing; rm passing", backend="shell")
    ws.fs.utime(".", 5)
    ws.run("cat f")
    ws.fs.write_text("f", "2")
    ws.history.undo()
    assert ws.fs.read_text("f") == "1"
    ws.history.undo()
    assert ws.fs.listdir() == []
    with pytest.raises(workstead.NotFoundError, match="left to undo"):
        ws.history.undo()


def test_an_undone_source_is_newer_than_what_was_built_from_it(ws):
    ws.fs.write_text("source", "1")
    edit = ws.run("echo 2 > source")
    ws.fs.copy("source", "built")
    ws.history.undo(edit.id)
    assert ws.fs.stat("source").mtime_ns > ws.fs.stat("built").mtime_ns


def test_undo_spares_a_time_that_a_later_step_set(ws):
    ws.fs.write_text("f", "1")
    step = ws.run("chmod 700 f")
    ws.fs.utime("f", 2_000_000_000)
    ws.history.undo(step.id)
    assert (ws.fs.stat("f").mode, ws.fs.stat("f").mtime) == (0o644, 2_000_000_000)


def test_a_directory_whose_time_was_put_back_keeps_it(ws):
    first = ws.run("mkdir d; touch -d @5 d", backend="container")
    ws.run("echo 1 > d/f; touch -d @5 d", backend="container")
    assert ws.fs.stat("d").mtime == 5
    ws.history.restore(first.id)
    assert (ws.fs.listdir("d"), ws.fs.stat("d").mtime) == ([], 5)


def test_a_snapshot_during_a_run_has_none_of_its_half_done_work(ws):
    ws.run("echo 0 > a; echo 0 > b")
    run = ws.runtime.exec("echo 1 > a; : > /tmp/half; read; echo 1 > b", backend="container", stdin=workstead.PIPE)
    eventually(lambda: ws.fs.exists("/tmp/half"))
    during = ws.history.at(ws.history.snapshot())
    with pytest.raises(workstead.BusyError, match="still running"):
        ws.history.undo(run.id)
    run.write(b"\n")
    run.result()
    assert [files.read_text(name) for files in (during, ws.fs) for name in "ab"] == ["0\n", "0\n", "1\n", "1\n"]


@pytest.mark.parametrize("reopen", [False, True])
@pytest.mark.parametrize("way_back", ["undo", "restore"])
def test_the_directory_rewrites_only_what_changed(ws, home, monkeypatch, way_back, reopen):
    before = ws.run(
        "for d in a b c; do mkdir $d; for f in {1..50}; do echo $f > $d/$f; done; done", backend="container"
    )
    step = ws.run("echo new > a/1; rm b/2; echo new > c/added", backend="container")
    getattr(ws.history, way_back)((step if way_back == "undo" else before).id)
    directory = folder_of(home) / "directory/workspace"

    def stamps():
        return {str(path.relative_to(directory)): path.stat().st_ctime_ns for path in directory.glob("*/*")}

    considered, run = [], checkout.Checkout.run
    monkeypatch.setattr(checkout.Checkout, "run", lambda self: considered.extend(self._targets) or run(self))
    old = stamps()
    if reopen:
        ws.close()
    with workstead.open("acme/test") if reopen else ws as ws:
        assert ws.run("cat a/1 b/2", backend="container").stdout == "1\n2\n"
    assert {name for name, _ in old.items() ^ stamps().items()} == {"a/1", "b/2", "c/added"}
    assert 3 <= len(considered) < 10


def test_steps_come_in_pages(ws):
    with ws._ledger.undisturbed():
        for number in range(1005):
            ws.fs.write_text(f"f{number}", "")
    everything = ws.history.steps()
    assert [step.target for step in everything] == [f"f{number}" for number in range(1005)]
    paged = ws.history.steps(400)
    while page := ws.history.steps(400, before=paged[0].id):
        paged = page + paged
    assert paged == everything and ws.history.steps(0) == []


def test_a_step_names_its_actor():
    with workstead.open("named", actor="ada") as ws:
        ws.fs.write_text("f", "x")
        ws.history.undo()
        assert [(step.actor, step.op) for step in ws.history.steps()] == [("ada", "write"), ("ada", "undo")]


def test_the_past_is_read_only_and_has_no_tmp(ws):
    ws.fs.write_text("/tmp/f", "x")
    past = ws.history.at(ws.history.snapshot())
    for change in (lambda: past.write_text("f", "x"), lambda: past.open("f", "w"), lambda: past.mkdir("d")):
        with pytest.raises(OSError, match="Read-only"):
            change()
    assert not past.exists("/tmp/f") and ws.fs.listdir() == []


def test_snapshots_are_listed_and_deleted(ws):
    first, second = ws.history.snapshot("première"), ws.history.snapshot()
    assert [(each.id, each.label) for each in ws.history.snapshots()] == [(first, "première"), (second, None)]
    with pytest.raises(workstead.InvalidArgumentError, match="taken"):
        ws.history.snapshot("première")
    ws.history.delete_snapshot("première")
    assert [snapshot.id for snapshot in ws.history.snapshots()] == [second]


@pytest.mark.parametrize("method", ["at", "delete_snapshot", "diff", "restore", "show", "undo"])
def test_a_bad_point_is_refused(ws, method):
    result = ws.run("echo 1 > f")
    with pytest.raises(workstead.NotFoundError, match="nowhere"):
        getattr(ws.history, method)("nowhere")
    for point in (result, 1, os.fsdecode(b"\xff")):
        with pytest.raises(workstead.InvalidArgumentError, match=r"result\.id"):
            getattr(ws.history, method)(point)
    assert len(ws.history.steps()) == 1


def test_bad_labels_and_limits_are_refused(ws):
    for label in ("", "two\nlines", "x" * 201, 7):
        with pytest.raises(workstead.InvalidArgumentError, match="label"):
            ws.history.snapshot(label)
    for limit in (-1, "5"):
        with pytest.raises(workstead.InvalidArgumentError, match="limit"):
            ws.history.steps(limit)


def sql_work(ws, action):
    """How many instructions SQLite runs for it, which no noise can touch."""
    database, ticks = ws._ledger.store.database, []
    with database.lock:  # the audit drains on another thread, and changing the handler under it would deadlock
        database._connection.set_progress_handler(lambda: ticks.append(1), 1)
        action()
        database._connection.set_progress_handler(None, 1)
    return len(ticks)


def test_undo_and_snapshot_do_no_more_work_among_many_files_and_steps(ws):
    def work_after(later):
        step = ws.run(f"echo 1 > new{later}")
        with ws._ledger.undisturbed():
            for number in range(later):
                ws.fs.write_text(f"f{number}", "")
                ws.fs.write_text("rewritten", str(number))
        return sql_work(ws, lambda: (ws.history.undo(step.id), ws.history.snapshot()))

    few, many = work_after(1), work_after(500)
    assert many < 1.2 * few


def test_undoing_again_and_again_does_no_more_work_each_time(ws):
    with ws._ledger.undisturbed():
        for number in range(102):
            ws.fs.write_text(f"f{number}", "")
    work = [sql_work(ws, ws.history.undo) for _ in range(100)]
    assert work[-1] < 1.2 * work[5]
    assert ws.fs.listdir() == ["f0", "f1"]


def test_undoing_again_heeds_what_was_undone_or_redone_by_name_meanwhile(ws):
    a, b, c, d = (ws.run(f"echo > {name}", backend="shell").id for name in "abcd")
    undoing_d = ws.history.undo()
    ws.history.undo(b)
    assert ws.history.undo().target == c
    assert "b/workspace/a" in ws.history.show()
    ws.history.undo(undoing_d)
    assert [ws.history.undo().target for _ in range(2)] == [d, a]
