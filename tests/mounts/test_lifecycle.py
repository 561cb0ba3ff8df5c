import shutil

import pytest

import workstead
from helpers import folder_of
from workstead import Mount


def assert_mounted(ws, path="in/data"):
    assert ws.fs.listdir(path) == ["a.txt", "link", "run.sh", "sub"]
    for backend in ("shell", "container"):
        result = ws.run(f"cat {path}/a.txt; touch {path}/new", backend=backend)
        assert (result.stdout, result.exit_code) == ("alpha\n", 1)


def test_mounts_are_stored_until_replaced(source, home):
    workstead.open("acme/test", mounts={"in/data": source}).close()
    with workstead.open("acme/test") as ws:
        assert_mounted(ws)
    with workstead.open("acme/test", mounts={}) as ws:
        assert ws.run("touch in/data/new && ls in/data", backend="container").stdout == "new\n"
    assert list(folder_of(home).glob("mounts/*")) == []
    with pytest.raises(workstead.InvalidArgumentError, match="would hide files"):
        workstead.open("acme/test", mounts={"in/data": source})


def test_forks_templates_and_archives_keep_them(source, tmp_path):
    with workstead.open("acme/test", mounts={"in/data": source}) as ws:
        ws.save_template("base")
        ws.fork("acme/fork").close()
    home = workstead.Home()
    home.archive("acme/test", tmp_path / "test.gz")
    home.delete("acme/test")
    home.unarchive("acme/back", tmp_path / "test.gz")
    for name in ("acme/fork", "acme/back", "acme/new"):
        with workstead.open(name, template="base") as ws:
            assert_mounted(ws)
        assert home.fsck(name) == []


@pytest.mark.parametrize("background", [False, True])
@pytest.mark.parametrize("how", ["undo", "restore"])
def test_going_back_to_before_it_leaves_it_mounted(source, how, background):
    with workstead.open("acme/test") as ws:
        ws.fs.write_text("own", "mine")
        before = ws.history.snapshot()
    with workstead.open("acme/test", mounts={"in/data": source}) as ws:
        mounted = ws.history.steps()[-1]
        if background:
            ws.run("sleep 100 > /dev/null 2>&1 &", backend="container")
        if how == "undo":
            ws.history.undo(mounted)
        else:
            ws.history.restore(before)
        assert_mounted(ws)
        assert ws.fs.listdir() == ["in", "own"]
    assert workstead.Home().fsck("acme/test") == []


@pytest.mark.parametrize("background", [False, True])
def test_the_cache_can_be_deleted(source, home, background):
    with workstead.open("acme/test", mounts={"in/data": source}) as ws:
        assert_mounted(ws)
        if background:
            ws.run("sleep 100 > /dev/null 2>&1 &", backend="container")
        shutil.rmtree(folder_of(home) / "mounts")
        assert ws.run("cat in/data/sub/b.csv", backend="container").stdout == "beta\n"
        assert_mounted(ws)
    shutil.rmtree(folder_of(home) / "mounts")
    with workstead.open("acme/test") as ws:
        assert_mounted(ws)


@pytest.mark.parametrize("is_listed", [True, False])
def test_a_lost_source_is_an_error_that_names_no_host_path(source, home, tmp_path, is_listed):
    workstead.open("acme/test", mounts={"data": source}).close()
    shutil.rmtree(source)
    if not is_listed:
        shutil.rmtree(folder_of(home) / "mounts")
    commands = ["cat data/a.txt", "grep -r alpha data", "grep -rl alpha .", "wc -l data/a.txt", "cp -r data copy"]
    calls = [("read", {"path": "data/a.txt"}), ("grep", {"pattern": "alpha"})]
    if not is_listed:
        commands += ["ls data", "find data", "echo data/*", "test -f data/a.txt"]
        calls += [("ls", {"path": "data"}), ("find", {"pattern": "**/*.txt"})]
    with workstead.open("acme/test") as ws:
        calls += [("exec", {"command": command}) for command in commands]
        calls += [("exec", {"command": "cat data/a.txt", "backend": name}) for name in ("shell", "container")]
        results = [(call, ws.tools.call(*call)) for call in calls]
        assert [(call, result.text) for call, result in results if "cannot be reached" not in result.text] == []
        assert [result.text for _, result in results if str(tmp_path) in result.text] == []
        with pytest.raises(OSError, match="cannot be reached"):
            ws.fs.export_to(tmp_path / "out.tar")


@pytest.mark.parametrize(
    "paths", [["."], ["/home/agent"], ["/tmp/data"], ["/etc/data"], ["../data"], ["a", "a/b"], ["a", "./a/"]]
)
def test_a_bad_place_is_refused(source, paths):
    with pytest.raises(workstead.InvalidArgumentError):
        workstead.open("acme/test", mounts=dict.fromkeys(paths, source))
    assert workstead.Home().list() == []


def test_a_copy_is_imported_once(source):
    with workstead.open("acme/test", mounts={".": Mount(source, copy=True)}) as ws:
        ws.fs.write_text("a.txt", "edited")
    for mounts in ({".": Mount(source, copy=True)}, None, {".": Mount(source, {"auto_mkdir": False}, copy=True)}):
        with workstead.open("acme/test", mounts=mounts) as ws:
            assert ws.fs.read_text("a.txt") == "edited"
    with workstead.open("acme/test", mounts={".": Mount(source, copy=True, version="2")}) as ws:
        assert ws.fs.read_text("a.txt") == "alpha\n"


def test_copies_land_together_or_not_at_all(source):
    with pytest.raises(FileNotFoundError):
        workstead.open("acme/test", mounts={"a": Mount(source, copy=True), "b": Mount(source / "no", copy=True)})
    with pytest.raises(workstead.InvalidArgumentError, match="would hide files"):
        workstead.open("acme/test", mounts={".": Mount(source, copy=True), "sub": source})
    assert workstead.Home().list() == []
