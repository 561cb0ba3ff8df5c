import errno
import os

import pytest

import workstead
from helpers import real_tree, stored_tree

BACKENDS = ["shell", "container", "auto"]


@pytest.fixture
def ws(source):
    with workstead.open("acme/test", mounts={"in/data": source, "/home/agent/.data": source}) as workspace:
        workspace.fs.write_text("own", "mine\n")
        workspace.fs.symlink("in/data/a.txt", "shortcut")
        before = real_tree(source), stored_tree(workspace, "in/data")
        yield workspace
        assert (real_tree(source), stored_tree(workspace, "in/data")) == before
        assert stored_tree(workspace, "/home/agent/.data") == before[1]


def test_ws_fs_cannot_change_it(ws, source):
    fs = ws.fs
    fs.write_text("/tmp/scratch", "x")
    for code, call, *arguments in [
        (errno.EROFS, fs.write_text, "in/data/a.txt", "x"),
        (errno.EROFS, fs.write_text, "in/data/new/new", "x"),
        (errno.EROFS, fs.write_text, "/home/agent/.data/new", "x"),
        (errno.EROFS, fs.write_text, "shortcut", "x"),
        *((errno.EROFS, fs.open, "in/data/a.txt", mode) for mode in ("w", "a", "r+")),
        (errno.EROFS, fs.mkdir, "in/data/new"),
        (errno.EROFS, fs.chmod, "in/data", 0o700),
        (errno.EROFS, fs.utime, "shortcut", 1),
        (errno.EROFS, fs.remove, "in/data/sub/empty"),
        (errno.EROFS, fs.symlink, "x", "in/data/new"),
        (errno.EROFS, fs.link, "own", "in/data/new"),
        (errno.EXDEV, fs.link, "in/data/a.txt", "hard"),
        (errno.EROFS, fs.copy, "own", "in/data/a.txt"),
        (errno.EROFS, fs.rename, "own", "in/data/a.txt"),
        (errno.EROFS, fs.rename, "/tmp/scratch", "in/data/new"),
        (errno.EROFS, fs.rename, "in/data/a.txt", "own"),
        (errno.EROFS, fs.import_from, source, "in/data"),
        (errno.EROFS, fs.import_from, source / "a.txt", "in/data/sub"),
        (errno.EBUSY, fs.rename, "in/data", "moved"),
        (errno.EBUSY, fs.rename, "in", "moved"),
        (errno.EBUSY, fs.remove, "in", True),
    ]:
        with pytest.raises(OSError) as raised:
            call(*arguments)
        assert raised.value.errno == code, (call, arguments)
    assert fs.listdir() == ["in", "own", "shortcut"]
    assert fs.read_text("own") == "mine\n"


def test_an_import_from_above_cannot_reach_in(ws, tmp_path):
    (tmp_path / "tree/in/data").mkdir(parents=True)
    (tmp_path / "tree/in/data/new").touch()
    (tmp_path / "tree/other").touch()
    with pytest.raises(OSError, match="Read-only"):
        ws.fs.import_from(tmp_path / "tree")
    assert not ws.fs.exists("other")


def test_tools_cannot_change_it(ws):
    for name, arguments in [
        ("write", {"path": "in/data/new", "content": "x"}),
        ("edit", {"path": "in/data/a.txt", "edits": [{"old": "alpha", "new": "x"}]}),
        ("delete", {"path": "in/data/a.txt"}),
        ("delete", {"path": "in", "recursive": True}),
    ]:
        assert ws.tools.call(name, arguments).is_error
    assert "alpha" in ws.tools.call("read", {"path": "in/data/a.txt"}).text


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "commands",
    [
        ["echo x > in/data/a.txt", "echo x >> shortcut", "touch in/data/new", "echo x > ~/.data/new"],
        ["rm in/data/a.txt", "mkdir in/data/new", "chmod 777 in/data/a.txt", "sed -i s/a/b/ in/data/a.txt"],
        ["mv own in/data/", "cp own in/data/a.txt", "ln -s x in/data/new", "rmdir in/data/sub/empty"],
        ["mv in/data moved", "mv in moved", "rm -r in", "rm -r in/data"],
    ],
)
def test_commands_cannot_change_it(ws, backend, commands):
    assert [command for command in commands if ws.run(command, backend=backend).exit_code == 0] == []
    assert ws.run("cat in/data/a.txt own", backend=backend).stdout == "alpha\nmine\n"


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_hard_link_is_no_way_in(ws, backend):
    ws.run("ln in/data/a.txt hard && echo x > hard", backend=backend)
    assert ws.run("cat in/data/a.txt", backend=backend).stdout == "alpha\n"


def test_forced_removal_in_the_shell_leaves_it(ws):
    ws.run("rm -rf in/data/a.txt in/data in", backend="shell")
    assert ws.fs.read_text("in/data/a.txt") == "alpha\n"


@pytest.mark.parametrize("backend", ["container", "auto"])
def test_removing_everything_removes_everything_else(ws, backend):
    ws.fs.write_text("in/sibling", "x")
    result = ws.run("rm -rf in own shortcut", backend=backend)
    assert result.exit_code == 1
    assert "Read-only file system" in result.stderr
    assert (ws.fs.listdir(), ws.fs.listdir("in")) == (["in"], ["data"])


@pytest.mark.parametrize("backend", BACKENDS)
def test_copies_are_ordinary_files(ws, backend):
    assert ws.run("cp -r in/data/sub copy && echo more >> copy/b.csv", backend=backend).exit_code == 0
    assert ws.fs.read_text("copy/b.csv") == "beta\nmore\n"


def test_copy_and_export_hold_its_files(ws, tmp_path):
    ws.fs.copy("in", "copy")
    ws.fs.export_to(tmp_path / "out")
    ws.fs.export_to(tmp_path / "out.zip", "in")
    ws.fs.import_from(tmp_path / "out.zip", "unpacked")
    assert stored_tree(ws, "in") == stored_tree(ws, "copy") == stored_tree(ws, "unpacked")
    assert stored_tree(ws, "in") == real_tree(tmp_path / "out/in")


def test_modes_sizes_and_times_are_the_same_on_every_backend(ws):
    paths = ["in/data", *ws.fs.glob("**", "in/data")]
    found = {path: ws.fs.stat(path, follow_symlinks=False) for path in paths}
    previous = os.umask(0o077)
    try:
        listed = ws.run("find in/data -printf '%p %m %T@\\n'", backend="container").stdout.splitlines()
    finally:
        os.umask(previous)
    times = {path: "{}.{:09}0".format(*divmod(entry.mtime_ns, 10**9)) for path, entry in found.items()}
    assert sorted(listed) == sorted(f"{path} {entry.mode:o} {times[path]}" for path, entry in found.items())
    files = [path for path in paths if found[path].is_file]
    expected = "".join(f"{found[path].mode:o} {found[path].size} {int(found[path].mtime)}\n" for path in files)
    for backend in BACKENDS:
        assert ws.run(f"stat -c '%a %s %Y' {' '.join(files)}", backend=backend).stdout == expected
    assert ws.run("in/data/run.sh").stdout == "ran\n"
