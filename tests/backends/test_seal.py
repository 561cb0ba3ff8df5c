"""A directory that was left in order is not walked again, and nothing is missed for that."""

import mmap
import os
import shutil
import signal
import subprocess
import sys
from contextlib import closing

import pytest

import workstead
from backends.meddling import Meddler, in_database, on_disk, play_reopening
from helpers import folder_of
from workstead._fs.mirror import index_file, journal


@pytest.fixture(autouse=True)
def seal_small_trees_too(monkeypatch):
    monkeypatch.setattr(journal, "FEWEST_ENTRIES", 0)


@pytest.fixture
def top(ws, home):
    """Of a directory that has been sealed."""
    for number in range(60):
        ws.fs.write_text(f"d{number % 6}/f{number}", "text")
    ws.fs.mkdir("empty")
    ws.fs.link("d4/f4", "d5/twin")
    Meddler(ws).close()
    return folder_of(home) / "directory/workspace"


@pytest.fixture
def reads(monkeypatch):
    """The saved folders whose records have been read."""
    places, read = [], index_file.IndexFile.read
    monkeypatch.setattr(index_file.IndexFile, "read", lambda file, place: places.append(place) or read(file, place))
    return places


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 2))))
def test_each_new_owner_finds_what_a_walk_finds(ws, seed):
    play_reopening(ws, seed, 80)


def test_only_what_changed_is_read_or_watched(ws, top, reads):
    with closing(Meddler(ws)) as meddler:
        meddler.rewrite_in_secret(top / "d1/f1")
        meddler.write(top / "d1/new")
        assert meddler.collect() == {"d1/f1": "modified", "d1/new": "added"}
        assert len(meddler.directory._journal._files) == 2
    assert len(reads) == 4  # of d1, and of the folders that hold it and the two tops


def write_through_memory(meddler):
    with (meddler.top / "d1/f1").open("r+b") as file, mmap.mmap(file.fileno(), 1) as memory:
        memory[0] += 1


def write_in_a_passing_folder(meddler):
    (meddler.top / "new").mkdir()
    os.link(meddler.top / "d1/f1", meddler.top / "new/alias")
    meddler.write(meddler.top / "new/alias")
    shutil.rmtree(meddler.top / "new")


def write_and_keep_the_link(meddler):
    os.link(meddler.top / "d1/f1", meddler.top / "empty/alias")
    meddler.write(meddler.top / "empty/alias")


@pytest.mark.parametrize(
    ("change", "changed"),
    [
        (lambda meddler: meddler.write_through_a_passing_link(meddler.top / "d1/f1"), {"d1/f1"}),
        (lambda meddler: meddler.write(meddler.top / "d5/twin"), {"d4/f4", "d5/twin"}),
        (write_and_keep_the_link, {"d1/f1", "empty/alias"}),
        (write_in_a_passing_folder, {"d1/f1"}),
        (write_through_memory, {"d1/f1"}),
    ],
)
def test_a_write_that_its_folder_does_not_hear_is_found(ws, top, change, changed):
    with closing(Meddler(ws)) as meddler:
        change(meddler)
        assert set(meddler.collect()) == changed
        assert on_disk(meddler.directory.root) == in_database(ws._ledger.store)


@pytest.mark.parametrize(
    "meddling",
    [
        lambda top: (top / "d1/f1").unlink(),
        lambda top: (top / "d1/f1").rename(top / "d1/f7"),
        lambda top: (top / "empty/stray").touch(),
        lambda top: (top / "d1").chmod(0o700),
        lambda top: shutil.rmtree(top),
        lambda top: (top.parent.parent / "directory.index").unlink(),
        lambda top: (top.parent.parent / "directory.index").write_bytes(b"noise" * 50),
        lambda top: (top.parent.parent / "directory.seal").write_bytes(b"noise"),
    ],
)
def test_what_the_host_does_to_names_is_put_right(ws, top, meddling):
    meddling(top)
    with closing(Meddler(ws)) as meddler:
        assert on_disk(meddler.directory.root) == in_database(ws._ledger.store)
        assert meddler.collect() == {}


CRASH = """
import os, signal, workstead
from workstead._fs.mirror import journal
journal.FEWEST_ENTRIES = 0
def die(event):
    os.kill(os.getpid(), signal.SIGKILL)
workstead.open("acme/test").run("echo torn > d1/f1; echo written; sleep 60", backend="container", on_output=die)
"""


def test_a_crash_leaves_no_seal(ws, top):
    assert subprocess.run([sys.executable, "-c", CRASH]).returncode == -signal.SIGKILL
    assert (top / "d1/f1").read_text() == "torn\n"
    result = ws.run("cat d1/f1", backend="container")
    assert (result.stdout, result.changes) == ("text", [])


def test_an_index_that_is_overwritten_in_use_fails_one_run_and_harms_nothing(ws, top, home):
    with workstead.open("acme/test") as again:
        again.run("true", backend="container")
        os.truncate(folder_of(home) / "directory.index", 0)
        failed = again.run("rm d1/f1", backend="container")
        assert failed.exit_code != 0 and "overwritten on the host" in failed.stderr
        result = again.run("cat d1/f1", backend="container")
        assert (result.stdout, result.changes) == ("text", [])
