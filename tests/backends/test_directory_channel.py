"""The database and the container agree, on both channels, whichever side changes and however."""

import contextlib
import os
import shutil
import tempfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workstead
from helpers import eventually, folder_of, real_tree, stored_tree
from workstead.backends import Container

only_in_a_directory = pytest.mark.parametrize("channel", ["directory"])


@pytest.fixture(params=["directory", "fuse"])
def channel(request):
    return request.param


@pytest.fixture
def ws(channel):
    with workstead.open("acme/test", backends=[Container(channel=channel, sleep_after=60)]) as workspace:
        yield workspace


def seen_inside(ws):
    """What the container has at /workspace."""
    return ws.runtime._mirror.directory.root / "workspace"


def changes(result):
    assert result.exit_code == 0, result.stderr
    return {change.path.removeprefix("/workspace/"): change.kind for change in result.changes}


def test_a_rewrite_that_hides_its_size_and_time_is_seen(ws):
    ws.run("echo 0 > f; touch -d 2020-01-01 f")
    for digit in "123456789":
        assert changes(ws.run(f"echo {digit} > f; touch -d 2020-01-01 f")) == {"f": "modified"}
        assert ws.fs.read_text("f") == f"{digit}\n"


def test_swapped_directories_are_seen(ws):
    ws.run("mkdir a b; echo 1 > a/f; echo 2 > b/f; touch -d 2020-01-01 a/f b/f a b")
    assert changes(ws.run("mv a c; mv b a; mv c b")) == {"a/f": "modified", "b/f": "modified"}
    assert (ws.fs.read_text("a/f"), ws.fs.read_text("b/f")) == ("2\n", "1\n")


def test_a_file_that_comes_and_goes_is_no_change(ws):
    assert changes(ws.run("touch f; rm f")) == {}


def test_times_cross_both_ways(ws):
    ws.fs.write_text("d/f", "x")
    ws.fs.utime("d/f", 1_000_000)
    ws.fs.utime("d", 2_000_000)
    assert ws.run("stat -c %Y d/f d; touch -d @3000000 d/f").stdout.split() == ["1000000", "2000000"]
    assert ws.fs.stat("d/f").mtime == 3_000_000


@pytest.mark.parametrize("seconds", [-5_364_662_400, 32_503_680_000])  # the years 1800 and 3000
def test_a_time_that_the_disk_cannot_hold_is_kept(ws, seconds):
    ws.fs.write_text("d/f", "x")
    for path in ("d/f", "d"):
        ws.fs.utime(path, seconds)
    before = ws.fs.stat("d/f"), ws.fs.stat("d")
    assert ws.run("chmod u+r d/f d; sleep 30 &").changes == []
    assert (ws.fs.stat("d/f"), ws.fs.stat("d")) == before
    ws.fs.write_text("d/f", "edited")
    assert ws.run("cat d/f").stdout == "edited"


def test_any_name_crosses_both_ways(ws):
    name = b"-odd \n\t\xff\xfe*\\ name"
    ws.fs.write_bytes(name, b"x")
    ws.run('for f in ./*; do cp "$f" "$f.copy"; done')
    assert ws.fs.read_bytes(name + b".copy") == b"x"


@only_in_a_directory
def test_what_cannot_be_stored_is_reported(ws):
    ws.fs.write_text("was-a-file", "x")
    result = ws.run("rm was-a-file; mkfifo pipe was-a-file; echo x > plain")
    assert changes(result) == {"plain": "added", "was-a-file": "removed"}
    assert "/workspace/pipe" in result.notices[0]


@only_in_a_directory
def test_a_tree_deeper_than_any_path_harms_nothing(ws, home):
    result = ws.run("""python -c "
import os
for _ in range(2500):
    os.mkdir('d'); os.chdir('d')" """)
    assert len(result.changes) == (4095 - len("/workspace")) // 2 and "Not saved" in result.notices[0]
    ws.close()
    workstead.Home(home).delete("acme/test")
    assert not list((home / "work").glob("*/"))


@only_in_a_directory
def test_holes_take_no_room_on_either_side(ws, home):
    ws.run("truncate -s 200M sparse; echo end >> sparse")
    assert sum(path.stat().st_size for path in folder_of(home).glob("workspace.db*")) < 2_000_000
    ws.fs.copy("sparse", "copy")
    size, blocks = map(int, ws.run("cmp sparse copy && stat -c '%s %b' copy").stdout.split())
    assert size == (200 << 20) + 4 and blocks < 1000


def test_links_planted_by_the_agent_lead_the_host_nowhere(ws, tmp_path):
    (tmp_path / "target").mkdir()
    ws.fs.write_text("d/f", "old")
    planting = ws.runtime.exec(f"rm -r d; ln -s {tmp_path}/target d; echo planted; sleep 100")
    next(iter(planting))
    ws.fs.write_text("d/f", "new")
    ws.fs.write_text("d/g", "new")
    ws.run("true")
    assert list((tmp_path / "target").iterdir()) == []


def test_a_program_can_be_replaced_while_it_runs(ws):
    ws.run("cp /bin/sleep program; ./program 100 & sleep 0.2")
    ws.fs.write_text("program", "replaced")
    assert ws.run("cat program").stdout == "replaced"


def test_an_edit_does_not_trample_a_write_that_is_yet_to_be_saved(ws):
    ws.fs.write_text("f", "old")
    writing = ws.runtime.exec("echo run > f; echo written; sleep 100")
    next(iter(writing))
    ws.fs.write_text("f", "edit")
    second = ws.run("cat f")
    assert second.stdout == ws.fs.read_text("f") == "run\n"
    assert any("Conflict" in notice for notice in second.notices)
    assert any(writing.id in notice for notice in second.notices)


@pytest.mark.parametrize("while_open", [False, True])
@pytest.mark.parametrize("victim", ["directory", "directory/workspace", "directory.index", "tmp"])
@only_in_a_directory
def test_all_but_the_database_can_be_deleted(ws, home, victim, while_open):
    ws.run("mkdir d; echo kept > d/f")
    with workstead.open("acme/test") as other:
        if not while_open or victim == "directory.index":
            ws.close()
        path = folder_of(home) / victim
        shutil.rmtree(path) if path.is_dir() else path.unlink()
        result = (ws if while_open and victim != "directory.index" else other).run("cat d/f; touch /tmp/t")
        assert (result.stdout, result.exit_code, result.changes) == ("kept\n", 0, [])


@only_in_a_directory
def test_what_happens_to_an_idle_directory_is_put_right(ws, home):
    ws.run("mkdir d e; echo 1 > d/f; echo 2 > e/f; echo 3 > g")
    before = stored_tree(ws)
    ws.close()
    directory = folder_of(home) / "directory/workspace"
    (directory / "d/f").write_text("9\n")
    (directory / "d").chmod(0o700)
    (directory / "g").unlink()
    (directory / "g/junk").mkdir(parents=True)
    shutil.rmtree(directory / "e")
    with workstead.open("acme/test") as again:
        assert again.run("true").changes == []
        assert real_tree(directory) == stored_tree(again) == before


def test_an_untouched_file_is_not_written_again(ws):
    ws.fs.write_text("f", "x")
    identity = ws.run("sleep 0.05; stat -c '%i %z' f").stdout
    ws.fs.write_text("g", "y")
    ws.close()
    with workstead.open("acme/test") as again:
        assert again.run("stat -c '%i %z' f").stdout == identity


PATHS = st.sampled_from(["a", "b", "c", "a/a", "a/b", "b/a", "a/a/a"])
COMMANDS = {
    "write": "echo $RANDOM > {0}",
    "append": "echo more >> {0}",
    "mkdir": "mkdir -p {0}",
    "remove": "rm -rf {0}",
    "rename": "mv -T {0} {1}",
    "link": "ln -fT {0} {1}",
    "symlink": "ln -sT {0} {1}",
    "chmod": "chmod 750 {0}",
}
CALLS = {
    "write": lambda fs, path, _: fs.write_bytes(path, os.urandom(3)),
    "append": lambda fs, path, _: fs.write_bytes(path, fs.read_bytes(path) + b"more"),
    "mkdir": lambda fs, path, _: fs.mkdir(path, parents=True),
    "remove": lambda fs, path, _: fs.remove(path, recursive=True),
    "rename": lambda fs, path, other: fs.rename(path, other),
    "link": lambda fs, path, other: fs.link(path, other),
    "symlink": lambda fs, path, other: fs.symlink(path, other),
    "chmod": lambda fs, path, _: fs.chmod(path, 0o711),
}
ACTIONS = st.lists(st.tuples(st.sampled_from(sorted(COMMANDS)), PATHS, PATHS), max_size=8)


@pytest.mark.parametrize("channel", ["directory", "fuse"])
@settings(max_examples=int(os.environ.get("EXAMPLES", 40)), derandomize=True, database=None, deadline=None)
@given(st.lists(st.tuples(ACTIONS, ACTIONS, st.booleans()), min_size=3, max_size=6))
def test_both_sides_agree_after_any_changes(channel, rounds):
    with (
        tempfile.TemporaryDirectory() as home,
        workstead.open("acme/test", home=home, backends=[Container(channel=channel, sleep_after=60)]) as ws,
    ):
        for inside, outside, at_once in rounds:
            script = "".join(COMMANDS[kind].format(*paths) + "\n" for kind, *paths in inside)
            run = ws.runtime.exec(f"{script}echo done; read", stdin=workstead.PIPE)
            next(event for event in run if event.stream == "stdout")
            directory = seen_inside(ws)
            if not at_once:
                run.close_stdin()
                assert run.result().notices == []
                assert stored_tree(ws) == real_tree(directory)
            for kind, *paths in outside:
                with contextlib.suppress(OSError):
                    CALLS[kind](ws.fs, *paths)
            run.close_stdin()
            assert run.result().status == "completed"
            expected = stored_tree(ws)
            assert ws.run("true").changes == []
            assert real_tree(directory) == stored_tree(ws) == expected


def test_files_and_background_processes_see_each_other(ws):
    ws.run("(echo ready > log; until [ -e stop ]; do sleep 0.01; done; echo stopped >> log; sleep 100) &")
    eventually(lambda: ws.fs.exists("log") and ws.fs.read_text("log") == "ready\n")
    ws.fs.write_text("stop", "")
    eventually(lambda: ws.fs.read_text("log") == "ready\nstopped\n")


def test_a_background_write_never_replaces_a_later_edit(ws):
    ws.run("(sleep 0.1; echo older > f; touch done; sleep 100) &")
    eventually((seen_inside(ws) / "done").exists)
    ws.fs.write_text("f", "newer")
    assert ws.run("cat f").stdout == ws.fs.read_text("f") == "newer"


def test_a_new_mode_and_new_content_made_at_once_both_stand(ws):
    ws.fs.write_text("script", "old")
    run = ws.runtime.exec("chmod +x script; echo changed; read", stdin=workstead.PIPE)
    next(iter(run))
    ws.fs.write_text("script", "new")
    run.close_stdin()
    assert run.result().notices == []
    assert ws.run("test -x script && cat script").stdout == ws.fs.read_text("script") == "new"


def test_writes_through_a_long_lived_mapping_are_seen(ws):
    ws.fs.write_text("data", "AAAA")
    ws.fs.write_text(
        "mapper.py",
        """
import mmap, os, time
memory = mmap.mmap(os.open("data", os.O_RDWR), 4)
for text in (b"BBBB", b"CCCC"):
    memory[:] = text
    open("/tmp/" + text.decode(), "w").close()
    while not os.path.exists("/tmp/go"):
        time.sleep(0.01)
""",
    )
    ws.run("python mapper.py & until [ -e /tmp/BBBB ]; do sleep 0.01; done")
    assert ws.fs.read_text("data") == "BBBB"
    ws.run("touch /tmp/go; until [ -e /tmp/CCCC ]; do sleep 0.01; done")
    assert ws.fs.read_text("data") == "CCCC"


@only_in_a_directory
def test_a_fifo_is_reported_once_and_gives_way(ws):
    assert ws.run("mkdir d; mkfifo p d/q").notices
    assert ws.run("true").notices == []
    ws.fs.write_text("p", "real")
    ws.fs.remove("d")
    assert ws.run("test -f p && cat p; ls").stdout == "realp\n"


def test_locking_its_own_trees_does_not_last(ws):
    ws.run("chmod 0 /tmp /workspace /home/agent")
    assert ws.run("touch /tmp/a /workspace/a /home/agent/a").exit_code == 0
