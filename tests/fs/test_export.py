import os
import stat
import subprocess
import sys
import tempfile

import pytest

from fs.machine import describe_real, describe_workspace
from workstead import InvalidArgumentError
from workstead._store import CHUNK_SIZE


@pytest.fixture
def source(tmp_path):
    top = tmp_path / "source"
    (top / "d/empty").mkdir(parents=True)
    for name in ("d/f", "é \n\\", "\udcff", "n" * 255):
        (top / name).write_bytes(os.fsencode(name))
    (top / "nothing").touch()
    (top / "large").write_bytes(os.urandom(CHUNK_SIZE + 1) + bytes(2 * CHUNK_SIZE))
    (top / "link").symlink_to("d")
    (top / "d/dangling").symlink_to("/nowhere/\udcfe")
    (top / "d/f").chmod(0o500)
    (top / "d/empty").chmod(0o550)
    stamp(top, 10**9)
    return top


def stamp(top, step):
    for index, path in enumerate(top.rglob("*")):
        os.utime(path, ns=(0, 9 * 10**17 + index * step), follow_symlinks=False)


@pytest.mark.parametrize("tree", ["/workspace", "/tmp"])
@pytest.mark.parametrize("name", ["folder", "a.tar", "a.tgz", "a.tar.bz2", "a.tar.xz", "a.zip"])
def test_a_round_trip_keeps_everything(ws, tmp_path, source, tree, name):
    if name != "a.zip":  # it has neither hard links nor fractions of a second
        os.link(source / "d/f", source / "hard")
        stamp(source, 123_456_789)
    ws.fs.import_from(source, f"{tree}/in")
    ws.fs.export_to(tmp_path / "new" / name, f"{tree}/in")
    ws.fs.import_from(tmp_path / "new" / name, f"{tree}/back")
    assert describe_workspace(ws.fs, f"{tree}/back") == describe_workspace(ws.fs, f"{tree}/in") == describe_real(source)
    assert os.listdir(tmp_path / "new") == [name]


def test_the_system_tar_agrees_both_ways(ws, tmp_path, source):
    os.link(source / "d/f", source / "hard")
    subprocess.run(["tar", "-czf", tmp_path / "theirs.tgz", "-C", source, "."], check=True)
    ws.fs.import_from(tmp_path / "theirs.tgz")
    ws.fs.export_to(tmp_path / "ours.tgz")
    (out := tmp_path / "out").mkdir()
    subprocess.run(["tar", "-xpzf", tmp_path / "ours.tgz", "-C", out], check=True)
    assert describe_real(out) == describe_real(source)


def test_links_left_by_an_earlier_export_are_not_followed(ws, tmp_path):
    (victim := tmp_path / "victim").mkdir()
    (victim / "f").write_text("untouched")
    ws.fs.symlink(str(victim), "d")
    ws.fs.symlink(str(victim / "f"), "f")
    ws.fs.export_to(out := tmp_path / "out")
    (out / "theirs").write_text("kept")
    for name in "df":
        ws.fs.remove(name)
    ws.fs.write_text("d/f", "new")
    ws.fs.write_text("f", "new")
    with pytest.raises(InvalidArgumentError, match="is a link"):
        ws.fs.export_to(out / "d", "d")
    ws.fs.export_to(out)
    assert [path.read_text() for path in (victim / "f", out / "d/f", out / "f")] == ["untouched", "new", "new"]
    assert sorted(os.listdir(out)) == ["d", "f", "theirs"]


def test_a_single_file_is_exported_without_setuid(ws, tmp_path):
    ws.fs.write_text("a.zip", "as it is")
    ws.fs.chmod("a.zip", 0o6755)
    for destination, lands in ((tmp_path, "a.zip"), (tmp_path / "x/b", "x/b"), (tmp_path / "c.zip", "c.zip")):
        ws.fs.export_to(destination, "a.zip")
        assert (tmp_path / lands).read_text() == "as it is"
        assert stat.S_IMODE((tmp_path / lands).stat().st_mode) == 0o755


def test_an_archive_of_another_kind_does_not_become_a_folder(ws, tmp_path):
    ws.fs.write_text("log.gz", "packed")
    with pytest.raises(InvalidArgumentError, match=r"End it in \.tar"):
        ws.fs.export_to(tmp_path / "out.tar.zst")
    assert not (tmp_path / "out.tar.zst").exists()
    ws.fs.export_to(tmp_path / "copy.gz", "log.gz")
    assert (tmp_path / "copy.gz").read_text() == "packed"


def test_an_export_is_one_snapshot(ws, tmp_path):
    ws.fs.write_text("a", "old")
    ws.fs.write_text("z/z", "old")
    ws.fs.export_to(tmp_path / "out", progress=lambda *_: ws.fs.write_text("z/z", "new"))
    assert (tmp_path / "out/z/z").read_text() == "old"


@pytest.mark.parametrize("name", ["a.tar.gz", "a.zip", "f"])
def test_a_failed_export_keeps_the_old_file(ws, tmp_path, name):
    ws.fs.write_text("f", "new")
    (out := tmp_path / "out").mkdir()
    (out / name).write_text("old")
    with pytest.raises(ZeroDivisionError):
        ws.fs.export_to(out / name, "f", progress=lambda *_: 1 / 0)
    assert {path.name: path.read_text() for path in out.iterdir()} == {name: "old"}


def test_an_export_cannot_overwrite_the_home(ws, tmp_path, home):
    ws.fs.write_text("home/workspaces/acme/test/workspace.db", "x")
    for destination in (tmp_path, home / "workspaces/acme"):
        with pytest.raises(InvalidArgumentError, match="own storage"):
            ws.fs.export_to(destination)


def test_an_ordinary_user_can_export_over_read_only_directories():
    script = """
import os, sys
if is_root := os.getuid() == 0:
    os.geteuid = lambda: 65534  # root imports everything first, since that user may not be able to read it
import urllib.parse, workstead, workstead._fs.transfer
if is_root:
    os.chown(".", 65534, 65534)
    os.setuid(65534)
with workstead.open("user", home="home", backends=[]) as ws:
    for text in ("first", "second"):
        ws.fs.write_text("a/b/f", text)
        if text == "first":
            ws.fs.link("a/b/f", "z")
        for path, mode in (("a/b/f", 0o444), ("a/b", 0), ("a", 0o555)):
            ws.fs.chmod(path, mode)
        ws.fs.export_to("out")
print(open("out/z").read(), os.stat("out/z").st_nlink, oct(os.stat("out/a/b").st_mode))
"""
    with tempfile.TemporaryDirectory() as folder:
        assert subprocess.check_output([sys.executable, "-c", script], cwd=folder, text=True) == "second 2 0o40000\n"
