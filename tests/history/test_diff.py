import os
import subprocess

import pytest

from helpers import cli, real_tree
from workstead._history.patch import LARGEST_COMPARED

TOOLS = {"git": ["git", "apply", "-p2"], "patch": ["patch", "-p2", "--binary", "--force", "--no-backup-if-mismatch"]}
NAMES = ["with space", "ends ", "tab\t", "new\nline", 'quo"te', "back\\slash", "é 日本", "\udcff", "-dash", "a b/c d"]

# What to run, before and after the snapshot.
CHANGES = {
    "lines": ("seq 100 > f", "sed -i '3d; 50s/5/x/; $a end' f"),
    "crlf": (r"printf '\xef\xbb\xbfa\r\nb\r\nc\r\n' > f", r"printf '\xef\xbb\xbfa\r\nB\r\nc\n' > f"),
    "no final newline": ("printf a > f; echo a > g; printf a > h", "printf b > f; printf a > g; echo a > h"),
    "latin-1": (r"printf 'caf\xe9\n' > f", r"printf 'th\xe9\n' > f"),
    "like a diff": (r"printf -- '-- a\n++ b\n@@ c\n' > f", r"printf -- '++ b\ndiff --git a b\n' > f"),
    "added and removed": ("mkdir -p d/e; echo 1 > d/e/f", "mv d moved"),
    "empty files": (": > gone; : > filled; echo 1 > emptied", "rm gone; echo 1 > filled; : > emptied; : > 'n w'"),
    "modes": ("echo 1 > 'f f'; echo 1 > g", "chmod 755 'f f' g; echo 2 > g; echo 3 > h; chmod 755 h"),
    "links": ("ln -s a changed; ln -s b gone", "ln -sfn c changed; rm gone; ln -s d new"),
    "retyped": ("echo 1 > f; ln -s a l", "rm f l; ln -s a f; echo 1 > l"),
}


@pytest.fixture
def applied(ws, tmp_path):
    """Call it to take a snapshot, and its result to check that a tool turns that into the present."""

    def begin(tool, **options):
        point, copy = ws.history.snapshot(), tmp_path / "copy"
        ws.fs.export_to(copy)

        def check():
            patch = ws.history.diff(point, **options).encode("utf-8", "surrogateescape")
            env = {"PATH": os.environ["PATH"], "GIT_CEILING_DIRECTORIES": str(tmp_path)}
            done = subprocess.run(TOOLS[tool], input=patch, cwd=copy, env=env, capture_output=True, umask=0o022)
            assert done.returncode == 0, (done.stdout, done.stderr, patch[:2000])
            ws.fs.export_to(tmp_path / "expected")
            assert files_in(copy) == files_in(tmp_path / "expected")

        return check

    return begin


def files_in(top):
    return {path: entry for path, entry in real_tree(top).items() if entry[0] != "directory"}


@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize("change", CHANGES)
def test_real_tools_apply_a_diff(ws, applied, tool, change):
    before, after = CHANGES[change]
    assert ws.run(before, backend="container").exit_code == 0
    check = applied(tool)
    assert ws.run(after, backend="container").exit_code == 0
    check()


@pytest.mark.parametrize("tool", TOOLS)
def test_odd_names_apply(ws, applied, tool):
    for name in NAMES:
        ws.fs.write_text(f"changed/{name}", "1\n")
        ws.fs.write_text(f"gone/{name}", "1\n")
    check = applied(tool)
    for name in NAMES:
        ws.fs.write_text(f"changed/{name}", "2\n")
    ws.fs.rename("gone", "new")
    check()


@pytest.mark.parametrize("tool", TOOLS)
def test_directories_are_named_and_do_not_stop_a_patch(ws, applied, tool):
    ws.run("mkdir gone locked; echo 1 > a; echo 1 > z", backend="container")
    check = applied(tool)
    ws.run("rmdir gone; chmod 700 locked; mkdir new; echo 2 > a; echo 2 > z", backend="container")
    assert ws.history.show().splitlines()[:3] == [
        "Directory a/workspace/gone deleted",
        "Directory b/workspace/locked changed mode from 755 to 700",
        "Directory b/workspace/new added",
    ]
    check()


def test_binary_and_large_files_are_named_or_given_whole(ws, applied):
    for name in ("changed", "gone", "emptied"):
        ws.fs.write_bytes(name, b"\0" + os.urandom(500))
    check = applied("git", binary=True)
    ws.fs.write_bytes("large", b"line\n" * (LARGEST_COMPARED // 5 + 1))
    assert ws.history.show().endswith("Binary files /dev/null and b/workspace/large differ\n")
    ws.fs.write_bytes("changed", b"\0" + os.urandom(333))
    assert ws.history.show().endswith("Binary files a/workspace/changed and b/workspace/changed differ\n")
    ws.run("rm gone; : > emptied; echo text > new")
    check()


def test_a_diff_runs_either_way_and_ignores_times(ws):
    one, two = (ws.run(f"echo {word} > ~/f", backend="container").id for word in ("one", "two"))
    ws.fs.utime("/home/agent/f", 5)
    assert ws.history.diff(two) == ""
    assert ws.history.diff(one, two).endswith("+++ b/home/agent/f\n@@ -1 +1 @@\n-one\n+two\n")
    assert ws.history.diff(two, one).endswith("-two\n+one\n")
    assert cli("diff", "acme/test", "--step", two).stdout.decode() == ws.history.diff(one)
