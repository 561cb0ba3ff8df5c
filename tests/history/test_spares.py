"""A template's spare directory gives what writing the files would have, to one workspace."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

import workstead
from backends.meddling import in_database, on_disk
from helpers import eventually, folder_of
from workstead._fs.mirror import index_file, prepared
from workstead._home import spares as spares_module
from workstead._workspace import warm_start
from workstead.backends import Container, Shell


def spares(home):
    return [path for path in home.glob("spares/*/*") if path.is_dir()]


def fill(ws):
    for number in range(210):
        ws.fs.write_text(f"d{number % 7}/f{number}", "text")
    ws.fs.link("d1/f1", "twin")
    ws.fs.write_text("secret", "hush")


@pytest.fixture
def spare_ino(ws, home):
    """Of a file in the spare of the template `base`, as a command prints it."""
    fill(ws)
    ws.save_template("base")
    [spare] = spares(home)
    return f"{(spare / 'directory/workspace/d0/f0').stat().st_ino}\n"


def first_command(ws):
    result = ws.run("stat -c %i d0/f0", backend="container")
    assert result.changes == []
    assert on_disk(ws._ledger.folder / "directory") == in_database(ws._ledger.store)
    return result.stdout


def test_one_workspace_takes_it_and_writes_the_next(spare_ino, home):
    with workstead.open("acme/files-only", template="base") as idle:
        idle.fs.write_text("f", "x")
    with workstead.open("acme/first", template="base") as first:
        first.fs.write_text("d1/f1", "edited")
        assert first_command(first) == spare_ino
        first.run("echo mine > d2/f2", backend="container")
    assert len(spares(home)) == 1
    with workstead.open("acme/second", template="base") as second:
        assert first_command(second) != spare_ino and second.fs.read_text("d2/f2") == "text"


def test_the_next_is_written_while_the_workspace_stays_open(spare_ino, home, monkeypatch):
    monkeypatch.setattr(warm_start, "RESTOCK_AFTER_SECONDS", 0)
    with workstead.open("acme/first", template="base") as first:
        assert first_command(first) == spare_ino
        eventually(lambda: spares(home))


def test_a_fork_takes_it_and_catches_up(ws, spare_ino):
    ws.fs.rename("d3", "moved")
    ws.fs.remove("d4", recursive=True)
    with ws.fork("acme/child") as child:
        child.fs.write_text("twin", "both names")
        child.fs.write_text("d4", "now a file")
        with child.fork("acme/grandchild") as grandchild:
            grandchild.fs.chmod("d5/f5", 0o700)
            assert first_command(grandchild) == spare_ino


def test_each_workspace_has_its_own_hidden_paths(ws, home):
    fill(ws)
    ws.policy.set(hidden=["secret"])
    ws.save_template("base")
    assert not list(home.glob("spares/*/*/directory/workspace/secret"))
    for name, hidden, shown in (("a", ["secret"], "text"), ("b", ["twin"], "hush"), ("c", ["secret"], "text")):
        with workstead.open(f"acme/{name}", template="base") as started:
            started.policy.set(hidden=hidden)
            result = started.run("cat secret twin", backend="container")
            assert (result.stdout, result.changes) == (shown, [])


TAKER = """
import sys, workstead
with workstead.open(f"acme/{sys.argv[1]}", template="base") as ws:
    print(ws.run(f"echo {sys.argv[1]} >> d0/f0; cat d0/f0", backend="container").stdout, end="")
"""


def test_processes_that_start_at_once_share_nothing(spare_ino, home):
    takers = {name: subprocess.Popen([sys.executable, "-c", TAKER, name], stdout=subprocess.PIPE) for name in "abcd"}
    assert [taker.communicate()[0].decode() for taker in takers.values()] == [f"text{name}\n" for name in takers]
    assert len(spares(home)) <= 1 and not list(home.glob("work/*/"))


@pytest.mark.parametrize("victim", ["directory", "directory/workspace/d1/f8", "directory.index", "directory.seal"])
@pytest.mark.parametrize("start", ["template", "fork"])
def test_any_of_it_can_be_deleted(ws, spare_ino, home, victim, start):
    path = spares(home)[0] / victim
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    ws.fs.write_text("d2/f2", "edited")
    with ws.fork("acme/new") if start == "fork" else workstead.open("acme/new", template="base") as started:
        first_command(started)


def test_a_full_disk_costs_only_the_spare(ws, home, monkeypatch):
    def fail(folder, *_):
        (folder / "half").touch()
        raise OSError(28, os.strerror(28))

    fill(ws)
    monkeypatch.setattr(prepared, "write", fail)
    ws.save_template("base")
    with workstead.open("acme/new", template="base") as started:
        first_command(started)
    assert spares(home) == [] and not list(home.glob("work/*/"))


def test_it_goes_with_its_template(ws, spare_ino, home):
    [old] = spares(home)
    ws.fs.write_text("more", "x")
    ws.save_template("base")
    assert len(spares(home)) == 1 and not old.exists()
    with workstead.open("acme/new", template="base") as started:
        workstead.Home().delete_template("acme/base")
        first_command(started)
    assert list(home.glob("spares/*/*")) == []


def test_gc_drops_it_over_budget_or_after_a_reboot_and_use_brings_it_back(spare_ino, home, monkeypatch):
    workstead.Home().gc()
    assert len(spares(home)) == 1
    assert workstead.Home().gc(directory_bytes=0).bytes_freed > 200 * 4 and spares(home) == []
    with workstead.open("acme/new", template="base") as started:
        first_command(started)
    assert len(spares(home)) == 1 and (folder_of(home, "acme/new") / "directory").exists()
    for module in (index_file, spares_module):
        monkeypatch.setattr(module, "boot_id", lambda: "another boot")
    workstead.Home().gc()
    assert spares(home) == []


def test_none_is_written_where_it_would_not_help(ws, home):
    ws.fs.write_text("small", "x")
    ws.save_template("small")
    for number, backends in enumerate([[], [Shell()], [Container(channel="fuse")]]):
        with workstead.open(f"acme/w{number}", backends=backends) as other:
            fill(other)
            other.save_template(f"t{number}")
    assert not (home / "spares").exists()


@pytest.mark.parametrize("start", ["same", "fork"])
@pytest.mark.parametrize(("old", "new", "shown"), [("plain", "hidden", ""), ("hidden", "plain", "text")])
def test_renaming_one_name_of_a_file_hides_or_shows_its_others(ws, start, old, new, shown):
    fill(ws)
    ws.fs.link("d2/f2", old)
    ws.policy.set(hidden=["hidden"])
    ws.run("true", backend="container")
    ws.save_template("base")
    ws.policy.set(hidden=[])
    ws.fs.rename(old, new)
    ws.policy.set(hidden=["hidden"])
    with ws.fork("acme/child") as child:
        result = (child if start == "fork" else ws).run("cat d2/f2", backend="container")
        assert (result.stdout, result.changes) == (shown, [])


DIES_WRITING = """
import os, signal, workstead
from workstead._fs.mirror import checkout
write, written = checkout.write_sparsely, []
def die_midway(*arguments):
    written.append(write(*arguments))
    if len(written) == 100:
        os.kill(os.getpid(), signal.SIGKILL)
checkout.write_sparsely = die_midway
workstead.open("acme/test").save_template("base")
"""


def test_a_crash_while_it_is_written_costs_only_the_spare(ws, home):
    fill(ws)
    assert subprocess.run([sys.executable, "-c", DIES_WRITING]).returncode == -signal.SIGKILL
    assert spares(home) == [] and list(home.glob("work/*/directory"))
    with workstead.open("acme/new", template="base") as started:
        first_command(started)
    workstead.Home().gc()
    assert len(spares(home)) == 1 and not list(home.glob("work/*/"))
