"""The journal spares the walk, and misses nothing that the walk would find."""

import errno
import mmap
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest

import workstead
from backends import meddling
from backends.meddling import Meddler, in_database, on_disk, play
from helpers import eventually, folder_of
from workstead._fs.mirror import journal
from workstead._fs.mirror.index import Index
from workstead._host import inotify
from workstead.backends import Container


@pytest.fixture(autouse=True)
def watch_small_trees_too(monkeypatch):
    monkeypatch.setattr(journal, "FEWEST_ENTRIES", 0)


@pytest.fixture
def meddler(ws):
    for number in range(60):
        ws.fs.write_text(f"d{number % 6}/f{number}", "text")
    with closing(Meddler(ws)) as meddler:
        meddler.collect()
        yield meddler


@pytest.fixture
def looks(monkeypatch):
    """The names that `lstat` has been asked about."""
    names, lstat = [], os.lstat

    def counting(name, **options):
        names.extend([os.fsdecode(name)] if "dir_fd" in options and os.fsdecode(name).startswith("f") else [])
        return lstat(name, **options)

    monkeypatch.setattr(os, "lstat", counting)
    return names


def instances():
    found = 0
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            found += "inotify" in os.readlink(descriptor)
    return found


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 4))))
def test_it_finds_what_a_walk_finds(ws, seed):
    play(ws, seed, 120)


def test_it_finds_the_same_for_an_ordinary_user():
    done = subprocess.run([sys.executable, "-P", meddling.__file__, "100", "101"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("seed", range(3))
def test_nothing_is_lost_to_changes_made_while_it_looks(ws, seed):
    with closing(Meddler(ws, seed)) as meddler:
        actions = [Meddler.write, Meddler.make_tree, Meddler.rename, Meddler.exchange, Meddler.replace_tree]
        actions += [Meddler.away_and_back, Meddler.link, Meddler.write_through_a_passing_link]
        for _ in range(15):
            busy = threading.Thread(target=meddler.meddle, args=(300, actions))
            busy.start()
            while busy.is_alive():
                meddler.collect()
            meddler.collect()
            assert meddler.missed() == []
            assert on_disk(meddler.directory.root) == in_database(meddler.ledger.store)


def test_a_write_through_memory_is_seen_where_it_moves_no_time():
    with (
        tempfile.TemporaryDirectory(dir="/dev/shm") as home,
        workstead.open("in-memory", home=home) as ws,
        closing(Meddler(ws)) as meddler,
    ):
        (meddler.top / "f").write_text("a")
        meddler.collect()
        with (meddler.top / "f").open("r+b") as file, mmap.mmap(file.fileno(), 1) as memory:
            memory[0] = memory[0] + 1  # reading first maps the page writable, so tmpfs sees no write
        assert meddler.collect() == {"f": "modified"} and ws.fs.read_text("f") == "b"


@pytest.mark.parametrize("case", ["small tree", "just checked out", "overflow", "no watches", "refused"])
def test_no_write_through_memory_hides_on_tmpfs(monkeypatch, case):
    if case == "small tree":
        monkeypatch.setattr(journal, "FEWEST_ENTRIES", 200)
    if case == "no watches":
        monkeypatch.setattr(inotify, "limit", lambda name: 0)
    with (
        tempfile.TemporaryDirectory(dir="/dev/shm") as home,
        workstead.open("in-memory", home=home) as ws,
        closing(Meddler(ws)) as meddler,
    ):
        ws.fs.write_text("d/f", "a")
        meddler.directory.catch_up(live=False)
        if case != "just checked out":
            assert meddler.collect() == {}
        if case == "overflow":
            meddler.overflow()
        with (meddler.top / "d/f").open("r+b") as file, mmap.mmap(file.fileno(), 1) as memory:
            memory[0] = memory[0] + 1
        if case == "refused":
            ws.policy.set(read_only=["d/f"])
            with pytest.raises(PermissionError):
                meddler.collect()
            meddler.directory.discard_differences()
            meddler.directory.catch_up(live=False)
            assert (meddler.top / "d/f").read_text() == "a"
        else:
            assert meddler.collect() == {"d/f": "modified"} and ws.fs.read_text("d/f") == "b"


def test_only_what_changed_is_looked_at(meddler, looks):
    assert meddler.collect() == {} and looks == []
    meddler.rewrite_in_secret(meddler.top / "d1/f1")
    assert meddler.collect() == {"d1/f1": "modified"}
    assert set(looks) == {"f1"}


def test_waking_looks_only_at_what_changed_and_puts_it_back(meddler, looks):
    meddler.directory.close()
    assert "workstead-journal" not in [thread.name for thread in threading.enumerate()]
    meddler.write_through_a_passing_link(meddler.top / "d1/f1")
    (meddler.top / "d2/f2").unlink()
    meddler.directory.open()
    assert meddler.collect() == {} and set(looks) == {"f1", "f2"}
    assert (meddler.top / "d1/f1").read_text() == (meddler.top / "d2/f2").read_text() == "text"


@pytest.mark.parametrize("victim", ["directory", "directory/workspace"])
@pytest.mark.parametrize("removal", [shutil.rmtree, lambda path: path.rename(path.with_name("elsewhere"))])
def test_a_directory_that_went_during_sleep_is_made_again(meddler, home, victim, removal):
    meddler.directory.close()
    removal(folder_of(home) / victim)
    meddler.directory.open()
    meddler.write(meddler.top / "d1/f1")
    assert meddler.collect() == {"d1/f1": "modified"}
    assert on_disk(meddler.directory.root) == in_database(meddler.ledger.store)


def test_another_owner_can_work_during_sleep(meddler):
    meddler.directory.close()
    with workstead.open("acme/test") as other, closing(Meddler(other)) as owner:
        owner.write(owner.top / "d1/f1")
        owner.collect()
    written = (meddler.top / "d1/f1").stat()
    meddler.directory.open()
    assert meddler.collect() == {} and (meddler.top / "d1/f1").stat().st_ctime_ns == written.st_ctime_ns


def test_overflow_brings_one_walk(meddler, looks):
    meddler.overflow()
    meddler.write(meddler.top / "d1/f1")
    assert meddler.collect() == {"d1/f1": "modified"} and len(set(looks)) == 60
    looks.clear()
    assert meddler.collect() == {} and looks == []


def test_a_long_run_does_not_overflow(meddler, looks):
    instance = meddler.directory._journal._inotify
    for _ in range(4):
        held = len(instance._held)
        for _ in range(inotify.limit("max_queued_events") // 6):
            os.utime(meddler.top / "d1/f1")
            os.utime(meddler.top / "d2/f2")
        eventually(lambda: len(instance._held) >= held + inotify.limit("max_queued_events") // 6 * 64)  # noqa: B023
    assert meddler.collect() == {"d1/f1": "modified", "d2/f2": "modified"} and set(looks) == {"f1", "f2"}


def test_without_watches_it_walks_and_gives_back_those_it_had(meddler, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No inotify watch")

    before = instances()
    monkeypatch.setattr(inotify.Inotify, "watch", refuse)
    for name in ("d1/f1", "d1/f1", "d2/f2"):
        meddler.write(meddler.top / name)
        assert meddler.collect() == {name: "modified"}
    assert instances() == before - 1


@pytest.mark.parametrize("scarce", [{"max_user_instances": 0}, {"max_user_watches": 20}])
def test_it_keeps_to_a_share_of_the_users_limits(ws, monkeypatch, scarce):
    limit, before = inotify.limit, instances()
    monkeypatch.setattr(inotify, "limit", lambda name: scarce.get(name, limit(name)))
    with closing(Meddler(ws)) as meddler:
        for number in range(30):
            meddler.write(meddler.top / f"f{number}")
            assert meddler.collect() == {f"f{number}": "added"}
        assert instances() <= before and not meddler.directory._journal.is_watching


def test_few_sleep_and_closing_lets_go():
    before = instances()
    with ExitStack() as stack:
        for number in range(journal.MOST_ASLEEP + 2):
            Meddler(stack.enter_context(workstead.open(f"w{number}"))).close()
        assert instances() == journal.MOST_ASLEEP
    assert instances() <= before


def test_a_forked_child_takes_no_events(meddler):
    meddler.write(meddler.top / "d1/f1")
    if (child := os.fork()) == 0:
        os._exit(instances())
    assert os.waitpid(child, 0)[1] == 0
    assert meddler.collect() == {"d1/f1": "modified"}


def test_a_refused_change_is_found_again(meddler):
    meddler.ws.policy.set(max_file_bytes=10)
    (meddler.top / "d1/f1").write_bytes(bytes(11))
    for _ in range(2):
        with pytest.raises(OSError, match="d1/f1"):
            meddler.collect()
    meddler.directory.discard_differences()
    meddler.directory.catch_up(live=False)
    assert (meddler.top / "d1/f1").read_text() == "text"


def test_a_new_access_time_does_not_keep_an_edit_out(meddler):
    subprocess.run(["touch", "-a", "-h", meddler.top / "d1/f1"], check=True)
    meddler.collect()
    meddler.ws.fs.write_text("d1/f1", "edited")
    meddler.directory.catch_up(live=False)
    assert (meddler.top / "d1/f1").read_text() == "edited"


def test_the_index_is_saved_by_the_folder_and_survives_a_torn_end(meddler, home):
    saved, directory, sizes = folder_of(home) / "directory.index", meddler.directory, []
    for change in (lambda: None, lambda: None, lambda: meddler.write(meddler.top / "d1/f1")):
        change()
        meddler.collect()
        records = dict(directory._index.items())
        directory.close()
        assert dict(Index.load(saved).items()) == records
        sizes.append(saved.stat().st_size)
        directory.open()
    assert sizes[0] == sizes[1] < sizes[2] < sizes[0] * 1.5
    directory.close()
    os.truncate(saved, sizes[2] - 1)
    directory.open()
    assert on_disk(directory.root) == in_database(meddler.ledger.store)


MAPPER = """
import mmap, os, time
def reach(name):
    open("/tmp/" + name, "w").close()
    while not os.path.exists("/tmp/after-" + name):
        time.sleep(0.01)
fd = os.open("data", os.O_RDWR)
reach("AAAA")
with mmap.mmap(fd, 4) as memory:
    memory[:] = b"BBBB"
reach("BBBB")
memory = mmap.mmap(fd, 4)
for text in ("CCCC", "DDDD"):
    memory[:] = text.encode()
    reach(text)
"""


def test_a_container_is_followed_through_links_and_mappings():
    with workstead.open("acme/test", backends=[Container(sleep_after=60)]) as ws:
        ws.fs.write_text("data", "0000")
        ws.run("true")
        ws.run("ln data alias; printf AAAA > alias; rm alias")
        ws.fs.write_text("mapper.py", MAPPER)
        ws.run("python mapper.py &")
        for before, text in zip("0ABC", "ABCD", strict=True):
            ws.run(f"touch /tmp/after-{before * 4}; until [ -e /tmp/{text * 4} ]; do sleep 0.01; done")
            assert ws.fs.read_text("data") == text * 4
