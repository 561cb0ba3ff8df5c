import math
import os
import shutil
import time

import pytest

import workstead
from helpers import eventually, folder_of

HOUR = 3600


@pytest.fixture
def earlier(monkeypatch):
    """Sets how many seconds ago the steps that follow are taken."""
    now = time.time
    return lambda seconds: monkeypatch.setattr(time, "time", lambda: now() - seconds)


def take_steps(ws, count):
    with ws._ledger.undisturbed():  # one sync for them all
        for number in range(count):
            ws.fs.write_text("counter", str(number))


def gc_hard():
    return workstead.Home().gc(keep_steps=0, keep_seconds=0)


@pytest.mark.parametrize(
    ("old", "recent", "kept"), [(1000, 0, 1000), (1001, 0, 1000), (700, 500, 1000), (5, 1100, 1100)]
)
def test_steps_are_kept_for_a_day_or_the_last_thousand(ws, earlier, old, recent, kept):
    earlier(24.1 * HOUR)
    take_steps(ws, old)
    earlier(23.9 * HOUR)
    take_steps(ws, recent)
    earlier(0)
    steps = ws.history.steps()
    assert workstead.Home().gc().steps_forgotten == old + recent - kept
    assert ws.history.steps() == steps[-kept:]
    assert "counter" in ws.history.show(steps[-kept]) and workstead.Home().fsck("acme/test") == []


def test_a_forgotten_step_is_an_error_and_never_empty(ws, earlier):
    earlier(25 * HOUR)
    take_steps(ws, 1002)
    earlier(0)
    first = ws.history.steps()[0]
    past = ws.history.at(first.id)
    walk = past.walk()
    next(walk)
    assert workstead.Home().gc().steps_forgotten == 0
    walk.close()
    assert workstead.Home().gc().steps_forgotten == 2
    for use in (lambda: first.changes, past.listdir, lambda: ws.history.undo(first)):
        with pytest.raises(workstead.NotFoundError, match="past retention"):
            use()


def test_the_file_shrinks_to_what_snapshots_still_need(ws, home):
    database, blobs = folder_of(home) / "workspace.db", [os.urandom(2 << 20) for _ in range(3)]
    for number, blob in enumerate(blobs):
        ws.fs.write_bytes("f", blob)
        if number == 1:
            ws.history.snapshot("kept")
    take_steps(ws, 1)
    ws.fs.remove("f")
    take_steps(ws, 1)
    ws.close()
    assert gc_hard().bytes_freed > 4 << 20
    assert 2 << 20 < database.stat().st_size < 2.3 * 2**20
    with workstead.open("acme/test") as ws:
        assert ws.history.at("kept").read_bytes("f") == blobs[1]
        ws.history.delete_snapshot("kept")
    gc_hard()
    assert database.stat().st_size < 128 << 10


def test_an_open_workspace_keeps_the_usual_history(ws):
    take_steps(ws, 5)
    assert "is open" in gc_hard().skipped["acme/test"]
    assert len(ws.history.steps()) == 5


@pytest.mark.parametrize("mode", ["rb", "wb"])
def test_gc_spares_an_open_stream(ws, earlier, mode):
    blob = os.urandom(10 << 20)
    earlier(25 * HOUR)
    ws.fs.write_bytes("f", blob if mode == "rb" else b"")
    with ws.fs.open("f", mode) as file:
        if mode == "wb":
            file.write(blob)
        ws.fs.remove("f")
        take_steps(ws, 1001)
        earlier(0)
        assert "streamed" in workstead.Home().gc().skipped["acme/test"]
        assert mode == "wb" or file.read() == blob
    assert workstead.Home().gc().steps_forgotten >= 3
    assert mode == "rb" or ws.fs.read_bytes("f") == blob
    assert workstead.Home().fsck("acme/test") == []


@pytest.mark.parametrize("backend", ["shell", "container"])
def test_gc_spares_a_running_command(ws, earlier, backend):
    earlier(25 * HOUR)
    ws.fs.write_text("f", "old\n")
    run = ws.runtime.exec(
        "cp f copy; : > /tmp/begun; until [ -e /tmp/go ]; do sleep 0.1; done; echo done >> copy", backend=backend
    )
    eventually(lambda: ws.fs.exists("/tmp/begun"))
    for number in range(1001):
        ws.fs.write_text("counter", str(number))
    earlier(0)
    assert workstead.Home().gc().skipped == {}
    ws.fs.write_text("/tmp/go", "")
    assert run.result().status == "completed" and ws.fs.read_text("copy") == "old\ndone\n"
    assert workstead.Home().fsck("acme/test") == []


def test_idle_directories_past_the_budget_go_least_recently_used_first(ws, home):
    for name in ("b", "c", "a"):
        with workstead.open(name) as other:
            other.run("head -c 1000000 /dev/urandom > f", backend="container")
    assert workstead.Home().gc().directories_dropped == []
    assert workstead.Home().gc(directory_bytes=2_500_000).directories_dropped == ["default/b"]
    run = ws.runtime.exec("echo 1 > f; : > /tmp/begun; read", backend="container", stdin=workstead.PIPE)
    eventually(lambda: ws.fs.exists("/tmp/begun"))
    assert workstead.Home().gc(directory_bytes=0).directories_dropped == ["default/c", "default/a"]
    run.write(b"\n")
    assert run.result().changes == [("/workspace/f", "added")]
    assert not (folder_of(home, "default/b") / "directory").exists()
    with workstead.open("b") as other:
        assert other.run("wc -c < f", backend="container").stdout == "1000000\n"


def test_only_a_workspace_idle_past_its_ttl_is_deleted(home, earlier):
    earlier(2 * HOUR)
    for name, ttl in {"expired": HOUR, "young": 3 * HOUR, "used": HOUR, "reprieved": HOUR, "plain": None}.items():
        with workstead.open(name, ttl=ttl) as ws:
            ws.fs.write_text("f", "x")
    workstead.open("reprieved", ttl=math.inf).close()
    with workstead.open("open", ttl=0):
        for lock in home.glob("workspaces/*/*/open.lock"):
            os.utime(lock, (time.time(),) * 2)
        earlier(0)
        workstead.open("used").close()
        assert workstead.Home().gc().workspaces_deleted == ["default/expired"]
    assert workstead.Home().gc().workspaces_deleted == ["default/open"]
    assert workstead.Home().list() == [f"default/{name}" for name in ("plain", "reprieved", "used", "young")]


def test_a_layer_goes_only_when_nothing_names_it(ws):
    home = workstead.Home()
    ws.fs.write_text("f", "1")
    ws.save_template("base")
    ws.fs.write_text("f", "2")
    ws.fork("acme/fork").close()
    assert home.gc().layers_deleted == 0
    home.delete("acme/fork")
    assert home.gc().layers_deleted == 1
    workstead.open("acme/started", template="base").close()
    home.delete_template("acme/base")
    assert home.gc().layers_deleted == 0
    home.delete("acme/started")
    assert home.gc().layers_deleted == 1
    with ws.fork("acme/again") as fork:
        assert fork.fs.read_text("f") == "2"


@pytest.mark.parametrize("spoil", [os.unlink, lambda path: path.write_bytes(b"junk" * 2000)], ids=["missing", "junk"])
def test_no_layer_goes_while_a_workspace_cannot_be_read(ws, home, tmp_path, spoil):
    ws.fs.write_text("f", "needed")
    ws.fork("acme/fork").close()
    shutil.copy(database := folder_of(home, "acme/fork") / "workspace.db", tmp_path / "backup")
    spoil(database)
    report = workstead.Home().gc()
    assert report.layers_deleted == 0 and "acme/fork" in report.skipped["layers"]
    shutil.copy(tmp_path / "backup", database)
    with workstead.open("acme/fork") as fork:
        assert fork.fs.read_text("f") == "needed"


def test_no_layer_goes_while_a_template_cannot_be_read(ws, home):
    ws.save_template("base")
    (home / "templates/acme/base.json").write_text("{")
    report = workstead.Home().gc()
    assert report.layers_deleted == 0 and "acme/base" in report.skipped["layers"]


@pytest.mark.parametrize("option", ["keep_steps", "keep_seconds", "directory_bytes"])
@pytest.mark.parametrize("value", [-1, math.nan])
def test_gc_refuses_nonsense(option, value):
    with pytest.raises(workstead.InvalidArgumentError, match=option):
        workstead.Home().gc(**{option: value})


@pytest.mark.parametrize("option", ["keep_steps", "keep_seconds"])
def test_gc_can_keep_every_step(ws, option):
    take_steps(ws, 3)
    ws.close()
    report = workstead.Home().gc(**{"keep_steps": 0, "keep_seconds": 0, option: math.inf})
    assert (report.steps_forgotten, report.skipped) == (0, {})


def test_keeping_no_steps_frees_what_the_last_one_removed(ws, home):
    ws.fs.write_bytes("big", os.urandom(3_000_000))
    ws.fs.remove("big")
    ws.close()
    workstead.Home().gc(keep_steps=0, keep_seconds=0)
    assert (folder_of(home) / "workspace.db").stat().st_size < 200_000
