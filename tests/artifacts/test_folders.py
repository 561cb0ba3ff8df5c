"""Names, and plain folders."""

import asyncio
import json

import pytest

import workstead
from artifacts.conftest import git, push_text, subjects
from helpers import cli, real_tree, stored_tree
from workstead import FormatError, GitError, InvalidArgumentError, NotFoundError


def test_a_folder_comes_back_the_same_in_a_later_workspace_and_in_real_git(home, tmp_path):
    with workstead.open("acme/first") as ws:
        for path in ("a.txt", "a/b/c", "a-b", "run.sh", "日本 語", "odd\udcff", "inner/kept"):
            ws.fs.write_bytes(f"out/{path}", b"\xef\xbb\xbfone\r\ntwo\x00" + path.encode(errors="surrogateescape"))
        ws.fs.write_text("out/empty", "")
        ws.fs.write_bytes("out/.gitignore", b"\xef\xbb\xbf*.log\r\ncache/")
        ws.fs.chmod("out/run.sh", 0o755)
        ws.fs.symlink("/home/agent", "out/link")
        expected = stored_tree(ws, "/workspace/out")
        for path in ("x.log", "a/y.log", "cache/z", "inner/.git/config"):
            ws.fs.write_text(f"out/{path}", "left out")
        steps = len(ws.history.steps())
        assert ws.artifacts.create("site").commit is None
        pushed = ws.artifacts.push("site", "out", message="First", author=("Dev", "dev@example.com"))
        assert len(ws.history.steps()) == steps
    workstead.Home().delete("acme/first")

    def without_git(tree):
        return {path: entry for path, entry in tree.items() if path.split("/")[0] != ".git"}

    assert subjects(home / "artifacts/acme/site") == ["First"]
    git(tmp_path, "clone", home / "artifacts/acme/site", "real")
    assert git(tmp_path / "real", "log", "--format=%H %ae") == f"{pushed.commit} dev@example.com"
    assert without_git(real_tree(tmp_path / "real")) == expected
    with workstead.open("acme/second") as ws:
        assert ws.artifacts.clone("site") == "site"
        assert without_git(stored_tree(ws, "/workspace/site")) == expected
        checked = ws.run("cd site && git fsck --strict && git status -sb && git remote get-url origin")
        assert (checked.backend, checked.stdout) == ("container", "## main...origin/main\nartifact://site\n")
        ws.artifacts.clone("site", "again")
        ws.history.undo()
        assert ws.fs.listdir(".") == ["site"]


def test_each_change_is_one_commit_and_no_change_is_none(ws, site):
    first, again = push_text(ws, "one"), push_text(ws, "one")
    assert (first.changed, again.changed, again.commit) == (True, False, first.commit)
    ws.fs.rename("out/file", "out/moved")
    last = ws.artifacts.push("site", "out")
    assert (subjects(site), git(site, "ls-tree", "--name-only", "HEAD")) == (["Push from test", "one"], "moved")
    side = push_text(ws, "aside", "/tmp/scratch", branch="side")
    assert ws.artifacts.get("site").branches == {"main": last.commit, "side": side.commit}
    assert subjects(site, "side") == ["aside", "Push from test", "one"]


def test_many_pushes_leave_few_packs(ws, site):
    for number in range(100):
        push_text(ws, str(number))
    assert len(subjects(site)) == 100 and len(list(site.glob("objects/pack/*.pack"))) <= 7


def test_what_cannot_be_pushed_is_refused_and_changes_nothing(ws, site):
    pushed = push_text(ws, "one")
    ws.fs.mkdir("empty")
    ws.fs.write_text("windows/GIT~1/config", "")
    ws.fs.write_text("modules/.gitmodules", '[submodule "x"]\n\tpath = x\n\turl = --option\n')
    with ws.fs.open("large/file", "wb") as file:
        for _ in range(129):
            file.write(bytes(1 << 20))
    for folder, words in [("empty", "no files"), ("windows", "GIT~1"), ("modules", "gitmodules"), ("large", "128 MiB")]:
        with pytest.raises(GitError, match=words):
            ws.artifacts.push("site", folder)
    for path, error in [("nowhere", FileNotFoundError), ("out/file", NotADirectoryError), ("/etc", PermissionError)]:
        with pytest.raises(error):
            ws.artifacts.push("site", path)
    for options in ({"branch": "a..b"}, {"message": "a\0"}, {"author": "Dev"}):
        with pytest.raises(InvalidArgumentError):
            ws.artifacts.push("site", "out", **options)
    with pytest.raises(GitError, match="both a ref"):
        push_text(ws, "two", branch="main/x")
    assert ws.artifacts.get("site").branches == {"main": pushed.commit}


@pytest.mark.parametrize("name", ["", ".", "..", "../acme/site", "acme/site", ".lock", "a\n", "a" * 101, "é", None])
def test_a_bad_name_is_refused(ws, name):
    for method in ("create", "get", "delete", "restore", "clone", "pull", "push"):
        with pytest.raises(InvalidArgumentError, match="cannot name an artifact"):
            getattr(ws.artifacts, method)(name)


def test_another_project_sees_nothing(ws, site, home):
    push_text(ws, "ours")
    with workstead.open("rival/test") as rival:
        assert rival.artifacts.list() == []
        for method in ("get", "delete", "restore", "clone", "pull", "push"):
            with pytest.raises(NotFoundError) as caught:
                getattr(rival.artifacts, method)("site")
            assert str(home) not in str(caught.value)
        for url in ("artifact://site", "artifact://acme/site", "artifact://../acme/site", str(site), f"file://{site}"):
            assert rival.run(f"git clone {url} copy", backend="shell").exit_code == 128
        with pytest.raises(InvalidArgumentError, match="own storage"):
            rival.fs.import_from(site, "copy")
        assert rival.fs.listdir(".") == []
        rival.artifacts.create("site")
    assert workstead.Home().artifacts() == ["acme/site", "rival/site"] and subjects(site) == ["ours"]
    with pytest.raises(InvalidArgumentError, match="own storage"):
        workstead.open("rival/mounting", mounts={"/workspace/m": site})


def test_a_deleted_artifact_can_be_restored_until_gc(ws, site):
    first = push_text(ws, "one")
    with pytest.raises(InvalidArgumentError, match="exists already"):
        ws.artifacts.create("site")
    ws.artifacts.delete("site")
    ws.artifacts.create("site")
    workstead.Home().delete_artifact("acme/site")
    workstead.Home().gc()
    assert (ws.artifacts.list(), [it.commit for it in ws.artifacts.list(deleted=True)]) == ([], [first.commit, None])
    ws.artifacts.restore("site", first.commit)
    assert subjects(site) == ["one"]
    ws.artifacts.delete("site")
    assert workstead.Home().gc(keep_seconds=0).bytes_freed > 0
    with pytest.raises(NotFoundError):
        ws.artifacts.restore("site")
    assert [path.name for path in site.parent.iterdir()] == [".lock"]


def test_damage_is_reported_and_never_cloned(ws, site, home):
    push_text(ws, "one")
    [pack] = site.glob("objects/pack/*.pack")
    data = pack.read_bytes()
    for damage in (lambda: pack.write_bytes(data[:16] + b"!" + data[17:]), lambda: pack.write_bytes(b""), pack.unlink):
        damage()
        with pytest.raises(workstead.Error, match="site is damaged"):
            ws.artifacts.clone("site")
    with pytest.raises(FormatError):
        push_text(ws, "two")
    assert "artifacts/acme/site" in workstead.Home().gc().skipped and not ws.fs.exists("site")
    ws.artifacts.delete("site")


def test_from_asyncio():
    async def job():
        async with workstead.aio.open("acme/async") as ws:
            await ws.fs.write_text("file", "text")
            await ws.artifacts.create("site")
            assert (await ws.artifacts.push("site")).commit == (await ws.artifacts.list())[0].commit

    asyncio.run(job())


def test_from_the_command_line(ws):
    def artifacts(*words):
        done = cli("artifacts", *words)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    ws.fs.write_text("out/file", "text")
    artifacts("create", "site", "-w", "acme/test")
    commit = artifacts("push", "site", "out", "-w", "acme/test", "-m", "First").strip()
    assert json.loads(artifacts("get", "site", "-w", "acme/test"))["commit"] == commit
    assert artifacts("clone", "site", "-w", "acme/test") == "site\n" and ws.fs.read_text("site/file") == "text"
    assert (artifacts("list"), artifacts("list", "rival")) == ("acme/site\n", "")
    assert b"--workspace" in cli("artifacts", "push", "site").stderr
    assert b"takes no PATH" in cli("artifacts", "delete", "acme/site", "out").stderr
    artifacts("delete", "acme/site")
    assert artifacts("list", "--deleted") == "acme/site\n"
    artifacts("delete", "acme/site", "--for-good")
    assert artifacts("list", "--deleted") == artifacts("list") == ""
