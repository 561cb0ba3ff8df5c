import pytest

import workstead
from crashes.observing import assert_container_agrees, files_of
from helpers import eventually
from workstead._fs.mirror import mirror


@pytest.fixture(autouse=True)
def frequent_checkpoints(monkeypatch):
    monkeypatch.setattr(mirror, "CHECKPOINT_SECONDS", 0.05)


def holds(ws, path, text):
    return ws.fs.exists(path) and ws.fs.read_text(path) == text


def test_a_crash_keeps_a_runs_checkpoints_and_it_reads_as_lost(ws, peer):
    runner = peer("""
        mirror.CHECKPOINT_SECONDS = 0.05
        run = ws.runtime.exec("echo 1 > early; read; echo 2 > late; echo; sleep 600", stdin=workstead.PIPE)
        say(run.id)
        input()
        mirror.Mirror._take_checkpoint = lambda self: None
        time.sleep(0.5)
        run.write("\\n")
        next(iter(run))
        say("wrote")
        input()
    """)
    id = runner.hear()
    eventually(lambda: holds(ws, "early", "1\n"))
    assert [(step.id, step.status) for step in ws.history.steps()] == [(id, "running")]
    with pytest.raises(workstead.BusyError):
        ws.runtime.get(id)
    runner.tell()
    assert runner.hear() == "wrote"
    runner.kill()

    result = ws.runtime.get(id).result()
    assert (result.status, result.changes) == ("lost", [("/workspace/early", "added")]) and result.exit_code
    assert [(step.id, step.status) for step in ws.history.steps()] == [(id, "lost")]
    assert ws.fs.listdir() == ["early"]
    assert_container_agrees(ws)
    ws.history.undo(id)
    assert ws.fs.listdir() == []


@pytest.mark.parametrize("backend", ["shell", "container"])
def test_a_run_cut_short_before_any_checkpoint_is_lost_and_changes_nothing(ws, peer, backend):
    runner = peer(f"""
        run = ws.runtime.exec("echo 1 > file; echo wrote; sleep 600", backend={backend!r})
        next(iter(run))
        say(run.id)
        input()
    """)
    id = runner.hear()
    runner.kill()
    assert [(step.id, step.status, step.backend) for step in ws.history.steps()] == [(id, "lost", backend)]
    assert ws.runtime.get(id).result().status == "lost"
    assert ws.fs.listdir() == []
    assert_container_agrees(ws)


def test_a_checkpointed_run_is_one_step_with_one_undo(ws):
    ws.fs.write_text("kept", "0\n")
    before = files_of(ws)
    source = "echo 1 > passing; echo 1 > kept; read; rm passing; echo 2 > kept; read; echo 3 > last"
    run = ws.runtime.exec(source, backend="container", stdin=workstead.PIPE)
    for text in ("1\n", "2\n"):
        eventually(lambda text=text: holds(ws, "kept", text))
        run.write("\n")
    changes = [("/workspace/kept", "modified"), ("/workspace/last", "added")]
    assert run.result().changes == changes
    [_, step] = ws.history.steps()
    assert (step.id, step.status, step.changes) == (run.id, "completed", changes)
    ws.history.undo()
    assert files_of(ws) == before
    assert_container_agrees(ws)


def test_a_background_process_is_checkpointed(ws, peer):
    runner = peer("""
        mirror.CHECKPOINT_SECONDS = 0.05
        say(ws.run("(until [ -e /tmp/go ]; do sleep 0.01; done; echo 1 > later; sleep 600) &").status)
        input()
    """)
    assert runner.hear() == "completed"
    ws.fs.write_text("/tmp/go", "")
    eventually(lambda: holds(ws, "later", "1\n"))
    runner.kill()
    assert ws.history.steps()[-1].op == "background"
    assert_container_agrees(ws)
    assert ws.fs.read_text("later") == "1\n"
