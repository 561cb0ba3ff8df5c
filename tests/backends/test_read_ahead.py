"""What is read while a command runs is used at its end only if it is still true."""

import os
import tempfile
import time
from contextlib import closing
from pathlib import Path

import pytest

import workstead
from backends.meddling import Meddler, in_database, on_disk
from helpers import eventually
from workstead._fs.mirror import journal, read_ahead, scan
from workstead.backends import Container


@pytest.fixture(autouse=True)
def watch_small_trees_too(monkeypatch):
    monkeypatch.setattr(journal, "FEWEST_ENTRIES", 0)
    monkeypatch.setattr(read_ahead, "FEWEST_FILES", 1)


@pytest.fixture(params=["disk", "tmpfs"])
def meddler(request, tmp_path):
    with (
        tempfile.TemporaryDirectory(dir=tmp_path if request.param == "disk" else "/dev/shm") as home,
        workstead.open("ahead", home=home) as ws,
        closing(Meddler(ws)) as meddler,
    ):
        meddler.collect()
        yield meddler


@pytest.fixture
def opened(monkeypatch):
    """The names that collections have had to read."""
    names, open_file = [], scan.open_file

    def noting(directory, name, **options):
        names.append(name)
        return open_file(directory, name, **options)

    monkeypatch.setattr(scan, "open_file", noting)
    return names


def make_and_wait(meddler, count=1, then=lambda file: None):
    """Makes `d/0` and so on, and returns the first once all have been looked at."""
    ahead, file = meddler.directory.read_ahead, meddler.top / "d/0"
    ahead.root = meddler.directory.root
    with ahead._lock:
        file.parent.mkdir()
        for number in range(count):
            file.with_name(str(number)).write_text(f"t{number:03}")
        then(file)
    eventually(lambda: sum(map(len, list(ahead._findings.values()))) == count)
    return file


def assert_all_saved(meddler):
    meddler.collect()
    assert meddler.missed() == []
    assert on_disk(meddler.directory.root) == in_database(meddler.ledger.store)


def test_a_file_is_read_once_and_stays_watched(meddler, opened):
    file = make_and_wait(meddler, 150)
    assert_all_saved(meddler)
    assert opened == []
    meddler.write_through_a_passing_link(file)
    assert meddler.collect() == {"d/0": "modified"}


def rewrite_through_memory(meddler, file):
    meddler.map_and_close(file)
    meddler.write_to_memory()
    meddler.end_processes()


def replace_folder(meddler, file):
    file.parent.rename(meddler.top / "old")
    file.parent.mkdir()
    meddler.write(file)


def overflow_and_rewrite(meddler, file):
    meddler.overflow()
    meddler.rewrite_in_secret(file)


LATER_CHANGES = {
    "same size and time": Meddler.rewrite_in_secret,
    "passing link": Meddler.write_through_a_passing_link,
    "memory": rewrite_through_memory,
    "new folder": replace_folder,
    "overflow": overflow_and_rewrite,
    "lasting link": lambda meddler, file: meddler.link(file, meddler.top / "other"),
    "exchange": lambda meddler, file: meddler.exchange(file, file.with_name("1")),
    "replaced": lambda meddler, file: file.with_name("1").rename(file),
    "removed": lambda meddler, file: file.unlink(),
    "mode": lambda meddler, file: file.chmod(0o700),
    "truncated": lambda meddler, file: os.truncate(file, 1),
}


@pytest.mark.parametrize("change", LATER_CHANGES)
def test_a_later_change_is_not_missed(meddler, change):
    LATER_CHANGES[change](meddler, make_and_wait(meddler, 2))
    assert_all_saved(meddler)


@pytest.mark.parametrize("still_mapped", [True, False])
def test_a_mapping_from_before_the_read_is_followed(meddler, still_mapped):
    def map_and_dirty(file):
        meddler.map_and_close(file)
        meddler.write_to_memory()

    make_and_wait(meddler, then=map_and_dirty)
    meddler.write_to_memory()
    if not still_mapped:
        meddler.end_processes()
    assert_all_saved(meddler)


def test_a_passing_mapping_of_an_open_file_is_seen(meddler):
    file = make_and_wait(meddler)
    meddler.descriptors.append(meddler.open(file))
    meddler.collect()
    meddler.map_for_a_moment()
    assert meddler.collect() == {"d/0": "modified"}


def test_what_does_not_fit_is_left_to_the_collection(meddler, opened, monkeypatch):
    monkeypatch.setattr(read_ahead, "MOST_BYTES", 40)
    meddler.collect()
    make_and_wait(meddler, 25)
    assert_all_saved(meddler)
    assert len(opened) == 15


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 2))))
def test_random_changes_while_it_reads(meddler, seed):
    meddler.chance.seed(seed)
    for _ in range(60):
        meddler.directory.read_ahead.root = meddler.directory.root
        for _ in range(4):
            meddler.meddle(5)
            time.sleep(0.002)
        assert_all_saved(meddler)


def test_a_run_is_read_ahead_and_leaves_no_reader_at_work(home, opened):
    with workstead.open("run", home=home, backends=[Container(sleep_after=60)]) as ws:
        ws.run("true")
        ahead = ws.runtime._mirror.directory.read_ahead
        run = ws.runtime.exec(
            "mkdir d; echo one > f; mv f g; ln -s x l; mkfifo p; cp /bin/sh d; read", stdin=workstead.PIPE
        )
        eventually(lambda: any(b"sh" in files for files in list(ahead._findings.values())))
        run.write(b"\n")
        assert {change.path for change in run.result().changes} == {
            f"/workspace/{name}" for name in ("d", "g", "l", "d/sh")
        }
        assert ws.fs.read_bytes("d/sh") == Path("/bin/sh").read_bytes()
        assert ahead.root is None
