import errno
import os
import unicodedata

import pytest

import workstead

ODD_NAMES = ["a b", " ", "-rf", "a\nb", "a\\b", "*", "...", "日本語", "🙂", "\udcff\udcfe", "n" * 255, "A", "a"]


@pytest.mark.parametrize("tree", ["/workspace", "/home/agent", "/tmp"])
def test_any_linux_name_is_kept_as_it_is(ws, tree):
    names = [*ODD_NAMES, "é", unicodedata.normalize("NFD", "é")]
    for name in names:
        ws.fs.write_bytes(f"{tree}/{name}", os.fsencode(name))
    assert ws.fs.listdir(tree) == sorted(names)
    assert all(ws.fs.read_bytes(os.fsencode(f"{tree}/{name}")) == os.fsencode(name) for name in names)


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("", errno.ENOENT),
        ("a\0b", errno.EINVAL),
        ("\ud800", errno.EINVAL),
        ("made/" + "é" * 128, errno.ENAMETOOLONG),
        ("a/" * 2045 + "b", errno.ENAMETOOLONG),
    ],
    ids=["empty", "NUL", "surrogate", "long name", "long path"],
)
def test_impossible_paths_change_nothing(ws, path, code):
    with pytest.raises(OSError) as caught:
        ws.fs.write_text(path, "x")
    assert caught.value.errno == code
    assert ws.fs.listdir() == []


@pytest.mark.parametrize("name", ["", "/", "a/", "/a", "a/b/c", "..", "../a", "a/.b", "a b", "a\n", "é", "a" * 101, 7])
def test_bad_workspace_names_are_refused(home, name):
    with pytest.raises(workstead.InvalidArgumentError, match="project/name"):
        workstead.open(name)
    assert not home.exists()


def test_a_bare_name_is_in_the_default_project():
    with workstead.open("Bug-1.2_x") as ws:
        assert ws.name == "default/Bug-1.2_x"


def test_a_workspace_with_no_backend_keeps_files_and_runs_nothing():
    with workstead.open("acme/files", backends=[]) as ws:
        ws.fs.write_text("notes/a.md", "kept")
    with workstead.open("acme/files") as ws, workstead.open("other/files") as other:
        assert ws.fs.read_text("notes/a.md") == "kept"
        assert other.fs.listdir() == []
        with pytest.raises(workstead.Error, match="backend"):
            ws.run("true")
