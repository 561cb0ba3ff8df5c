import errno
import os

import pytest

OPERATIONS = {
    "read": lambda fs, path: fs.read_bytes(path),
    "write": lambda fs, path: fs.write_text(path, "changed"),
    "append": lambda fs, path: fs.open(path, "a").close(),
    "stat": lambda fs, path: fs.stat(path),
    "exists": lambda fs, path: fs.exists(path),
    "listdir": lambda fs, path: fs.listdir(path),
    "mkdir": lambda fs, path: fs.mkdir(path, parents=True),
    "remove": lambda fs, path: fs.remove(path, recursive=True),
    "rename from": lambda fs, path: fs.rename(path, "taken"),
    "rename to": lambda fs, path: fs.rename("mine", path),
    "copy from": lambda fs, path: fs.copy(path, "taken"),
    "copy to": lambda fs, path: fs.copy("mine", path),
    "link": lambda fs, path: fs.link(path, "taken"),
    "symlink": lambda fs, path: fs.symlink("mine", path),
    "chmod": lambda fs, path: fs.chmod(path, 0o777),
    "utime": lambda fs, path: fs.utime(path, 0),
    "grep": lambda fs, path: fs.grep("x", path),
    "glob": lambda fs, path: fs.glob("*", path),
}


@pytest.fixture
def secret(tmp_path):
    (tmp_path / "host").mkdir()
    (tmp_path / "host/secret").write_text("the host's")
    return tmp_path / "host/secret"


@pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)
def test_every_way_out_is_refused(ws, operation):
    ws.fs.write_text("mine", "x")
    ws.fs.symlink("/elsewhere", "absolute")
    ws.fs.symlink("..", "up")
    ws.fs.symlink("../workspace-other", "/tmp/sibling")
    for path in (
        "../x",
        "missing/../../x",
        "/workspace-other/x",
        "/workspace/../x",
        "/tmpfile",
        "/home/agent-other/x",
        "/home/agent/../x",
        "/tmp/../workspace.db",
        "absolute/x",
        "up/x",
        "/tmp/sibling/x",
    ):
        with pytest.raises(PermissionError) as caught:
            operation(ws.fs, path)
        assert (caught.value.errno, caught.value.filename) == (errno.EACCES, path)
    assert ws.fs.listdir() == ["absolute", "mine", "up"]


@pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)
def test_links_planted_in_scratch_never_reach_the_host(ws, home, secret, operation):
    ws.fs.write_text("mine", "x")
    ws.fs.listdir("/tmp")
    scratch, before = home / "workspaces/acme/test/tmp", secret.stat()
    (scratch / "absolute").symlink_to(secret.parent)
    (scratch / "relative").symlink_to(os.path.relpath(secret.parent, scratch))
    for path in ("/tmp/relative/secret", "/tmp/absolute/secret"):
        try:
            assert not operation(ws.fs, path)
        except OSError as error:
            assert str(home.parent) not in str(error)
        for made in set(ws.fs.listdir("/tmp")) - {"absolute", "relative"}:
            ws.fs.remove(f"/tmp/{made}", recursive=True)
    assert secret.stat() == before
    assert secret.read_text() == "the host's"
    assert os.listdir(secret.parent) == ["secret"]
    assert not ws.fs.exists("taken")


def test_a_fifo_in_scratch_blocks_nothing(ws, home):
    ws.fs.write_text("/tmp/file", "x")
    os.mkfifo(home / "workspaces/acme/test/tmp/pipe")
    assert ws.fs.stat("/tmp/pipe").kind == "other"
    assert [match.path for match in ws.fs.grep("x", "/tmp")] == ["/tmp/file"]
    with pytest.raises(OSError, match="not a regular file"):
        ws.fs.read_bytes("/tmp/pipe")


def test_links_and_dots_may_cross_between_the_trees(ws):
    ws.fs.write_text("/home/agent/.profile", "x")
    ws.fs.symlink("/home/agent", "/tmp/home")
    assert ws.fs.read_text("../tmp/home/.profile") == "x"


@pytest.mark.parametrize("tree", ["/workspace", "/home/agent", "/tmp"])
def test_a_tree_cannot_be_removed_or_moved(ws, tree):
    for attempt in (lambda: ws.fs.remove(tree, recursive=True), lambda: ws.fs.rename(tree, "/tmp/moved")):
        with pytest.raises(OSError) as caught:
            attempt()
        assert caught.value.errno == errno.EBUSY
