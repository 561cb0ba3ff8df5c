import os
import subprocess
import sys
from pathlib import Path

import pytest

import workstead
from artifacts.conftest import git, push_text, subjects
from artifacts.interrupted import OPERATIONS

TESTS = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def shim(tmp_path_factory):
    library, source = tmp_path_factory.mktemp("shim") / "faults.so", TESTS / "crashes/faults.c"
    subprocess.run(["gcc", "-shared", "-fPIC", "-U_FORTIFY_SOURCE", "-o", library, source, "-ldl"], check=True)
    return str(library)


def interrupted(shim, *arguments):
    command = [sys.executable, "-m", "artifacts.interrupted", *arguments]
    done = subprocess.run(command, cwd=TESTS, env=os.environ | {"LD_PRELOAD": shim}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("mode", ["kill", "full"])
@pytest.mark.parametrize("operation", OPERATIONS)
def test_an_interruption_at_any_write_point_leaves_before_or_after(shim, tmp_path, operation, mode):
    assert int(interrupted(shim, tmp_path, operation, mode)) >= 1


@pytest.mark.parametrize("operation", OPERATIONS)
def test_nothing_is_published_or_acknowledged_before_it_is_synced(shim, tmp_path, operation):
    written, named = set(), set()  # the content, and the names, that a power cut could still lose
    trace = [line.split("\t") for line in interrupted(shim, tmp_path, operation, "trace").splitlines()]
    for call, path, old in trace:
        if call == "sync":
            written.discard(path)
            named = {name for name in named if os.path.dirname(name) != path}
        elif call == "rename":
            named.discard(old)
            # A pack and its index may be lost together, until something lists them.
            assert not written and (not named or path.endswith(".idx")), (path, written, named)
            named.add(path)
        elif call == "remove":
            assert not named, path
        else:
            (named if call == "create" else written).add(path)
    assert trace and not written and not named


def start(code, *arguments):
    program = f"import sys, workstead\nme = sys.argv[1]\nws = workstead.open('acme/' + me)\n{code}"
    return subprocess.Popen([sys.executable, "-c", program, *arguments], stdout=subprocess.PIPE, text=True)


FOLDER = """
for number in range(25):
    ws.fs.write_text("out/file", f"{me} {number}")
    print(ws.artifacts.push("site", "out").commit)
"""
CLONE = """
ws.artifacts.clone("site")
for number in range(25):
    ws.git.fetch(repo="site")
    ws.git.reset("origin/main", mode="hard", repo="site")
    ws.fs.write_text(f"site/{me}", str(number))
    try:
        print(ws.artifacts.push("site", "site").commit)
    except workstead.GitError as error:
        assert "Pull" in str(error), error
"""
COLLECTOR = """
for number in range(25):
    assert not [name for name in workstead.Home().gc(keep_seconds=0).skipped if name.startswith("artifacts")]
"""


def test_no_acknowledged_commit_is_lost_among_several_processes(ws, site):
    acknowledged = {push_text(ws, "first").commit}
    writers = [start(code, f"w{number}") for number, code in enumerate([FOLDER, FOLDER, CLONE, CLONE, COLLECTOR])]
    for writer in writers:
        acknowledged.update(writer.communicate()[0].split())
    assert [writer.returncode for writer in writers] == [0] * 5
    assert len(subjects(site)) > 50 and set(git(site, "rev-list", "HEAD").split()) == acknowledged


def test_only_one_of_several_creates_succeeds(home):
    code = "try: print(ws.artifacts.create('site').name)\nexcept workstead.InvalidArgumentError: pass"
    creators = [start(code, f"w{number}") for number in range(4)]
    assert [creator.communicate()[0] for creator in creators].count("site\n") == 1
    assert [creator.returncode for creator in creators] == [0] * 4


def test_a_push_notices_that_what_it_built_on_has_gone(ws, site):
    def gate(event):
        if event.kind == "file" and event.path == "artifact://site":
            ws.artifacts.delete("site")
            ws.artifacts.create("site")

    push_text(ws, "one")
    ws.fs.write_text("out/second", "two")
    with workstead.open("acme/test", gate=gate) as gated, pytest.raises(workstead.GitError, match="Push again"):
        gated.artifacts.push("site", "out")
    assert ws.artifacts.get("site").stored_bytes == 0
