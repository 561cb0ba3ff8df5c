import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import workstead
from workstead.backends import Python


def stored(home, sql, *parameters):
    [path] = [path for path in home.rglob("*") if path.is_file() and path.read_bytes().startswith(b"SQLite format")]
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        return database.execute(sql, parameters).fetchall()


def test_they_outlast_the_workspace_being_closed():
    with workstead.open("kept") as ws:
        ws.run(
            "import re\nrows = [1, 2]\nword = re.compile('a+')\ndef total():\n    return sum(rows)", backend="python"
        )
    with workstead.open("kept") as ws:
        assert ws.run("rows.append(3)\ntotal(), word.findall('baa')", backend="python").value == [6, ["aa"]]
        trace = ws.run("rows = [None]\ntotal()", backend="python").stderr
    assert (
        '"<run>", line 2, in <module>\n    total()\n  File "<earlier run>", line 5, in total\n    return sum' in trace
    )


def test_each_backend_and_each_workspace_has_its_own():
    with workstead.open("two", backends=[Python(), Python(id="other", read_only=True)]) as ws:
        ws.run("x = 1", backend="python")
        assert "NameError" in ws.run("x", backend="other").stderr
        ws.run("x = 2", backend="other")
        assert [ws.run("x", backend=id).value for id in ("python", "other")] == [1, 2]
        with ws.fork("forked") as fork:
            assert "NameError" in fork.run("x", backend="python").stderr


def test_an_exception_keeps_those_set_before_it(python):
    assert python("x = 1\n1 / 0\nx = 2").exit_code == 1
    assert python("x = (").exit_code == 1
    assert python("x").value == 1


def test_undo_leaves_them(ws, python):
    ws.history.undo(python("x = 1\nopen('f', 'w').close()").id)
    assert (python("x").value, ws.fs.exists("f")) == (1, False)


def test_an_archive_has_them(home, tmp_path):
    with workstead.open("old") as ws:
        ws.run("x = 1", backend="python")
    workstead.Home(home).archive("old", tmp_path / "archive")
    workstead.Home(home).unarchive("new", tmp_path / "archive")
    with workstead.open("new") as ws:
        assert ws.run("x", backend="python").value == 1


def test_reset(python):
    python("x = 1")
    assert python("%reset\r\ny = 2\nx").stderr.endswith(
        "line 3, in <module>\n    x\nNameError: name 'x' is not defined\n"
    )
    assert python("y").value == 2
    assert python("%reset").exit_code == 0 and python("y").exit_code == 1


@pytest.mark.parametrize("waiting", ["while True: pass", "import time; time.sleep(3600)", "10**10**8", "input()"])
def test_a_timeout_keeps_the_earlier_ones(python, waiting):
    python("x = 1")
    result = python(f"x = 2\n{waiting}", timeout=0.5, stdin=workstead.PIPE)
    assert result.status == "timed_out" and "variables were not kept" in result.stderr
    assert python("x").value == 1


def test_a_refused_run_keeps_the_earlier_ones():
    with workstead.open("gated", gate=lambda event: "no" if event.kind == "file" else None) as ws:
        ws.run("x = 1", backend="python")
        assert ws.run("x = 2\nopen('f', 'w').write('x')", backend="python").status == "refused"
        assert ws.run("x", backend="python").value == 1


def test_a_run_with_secret_files_stores_none(home, python):
    python("x = 1")
    before = stored(home, "SELECT * FROM states")
    result = python("x = open('/secrets/token').read()\nlen(x)", secret_files={"token": "hunter2"})
    assert result.value == 7 and "secret files" in result.notices[0]
    assert stored(home, "SELECT * FROM states") == before


@pytest.mark.parametrize("data", ["substr(data, 1, 100)", "x''", "'text'", "zeroblob(17 << 20)"])
def test_what_cannot_be_restored_is_dropped_with_a_notice(home, python, data):
    python("x = 1")
    stored(home, f"UPDATE states SET data = {data}")
    result = python("y = 2\nx")
    assert "NameError" in result.stderr and "were dropped" in result.notices[0]
    assert (python("y").value, python("y").notices) == (2, [])


@pytest.mark.parametrize(("version", "said"), [(bytes(32), "another version"), (None, "could not load")])
def test_so_is_what_another_version_stored(home, python, monkeypatch, version, said):
    from workstead._worker.python import state

    python("x = 1")
    monkeypatch.setattr(state, "_VERSION", version or state._VERSION)
    stored(home, "UPDATE states SET data = ?", state.State(runs=1).packed(b"another format"))
    result = python("1 + 1")
    assert result.value == 2 and said in result.notices[0]


def test_too_many_are_dropped_and_the_files_kept(ws, python):
    python("x = 1")
    result = python("x = 'a' * (17 << 20)\nopen('f', 'w').write('kept')")
    assert (result.exit_code, ws.fs.read_text("f")) == (0, "kept") and "limit of 16 MiB" in result.notices[0]
    assert python("x").value == 1


def test_runs_at_once_all_count(python):
    python("n = 0")
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: python("n += 1\nn"), range(12)))
    assert sorted(result.value for result in results) == list(range(1, 13))


def test_one_that_cannot_be_rerun_says_that_it_lost_its_own():
    inside, go_on = threading.Event(), threading.Event()
    with workstead.open("race", backends=[Python(functions={"wait": lambda: inside.set() or go_on.wait(60)})]) as ws:
        slow = ws.runtime.exec("x = 'slow'\nwait()\nopen('f', 'w').close()", backend="python")
        assert inside.wait(60)
        ws.run("x = 'quick'", backend="python")
        go_on.set()
        assert "variables were not kept" in slow.result().notices[0]
        assert (ws.run("x", backend="python").value, ws.fs.exists("f")) == ("quick", True)


def test_what_belongs_to_one_run_does_not_reach_the_next(python):
    first = "import os, sys\nf = open('f', 'w')\nos.chdir('/tmp')\nos.environ['A'] = 'b'\nsys.stdout = f\nargs"
    assert python(first, args={"n": [1]}).value == {"n": [1]}
    result = python("print(args, os.getcwd(), os.getenv('A'))\nf.write('x')")
    assert result.stdout == "None /workspace None\n" and "closed file" in result.stderr


def test_an_edited_module_is_never_silently_stale(ws, python):
    ws.fs.write_text("lib/a.py", "from lib.b import N\ndef f():\n    return N")
    ws.fs.write_text("lib/b.py", "N = 1\nprint('loaded')")
    assert python("from lib.a import f\nf()").value == 1
    assert python("from lib.a import f").stdout == ""
    ws.fs.write_text("lib/b.py", "N = 2")
    result = python("f()")
    assert result.value == 1 and "/workspace/lib/b.py changed" in result.notices[0]
    assert python("from lib.a import f\nf()").value == 2
    assert python("open('lib/b.py', 'w').write('N = 3')\nfrom lib.a import f\nf()").value == 3
    assert python("import lib\nopen('lib/b.py', 'w').write('N = 5')\nfrom lib.a import f\nf()").value == 5
    assert "import *" in python("open('lib/b.py', 'w').write('N = 6')\nfrom lib.b import *\nN").stderr
    ws.fs.write_text("other/lib/a.py", "def f(): return 4")
    assert python("from lib.a import f\nf()", cwd="other").value == 4


def test_a_broken_module_can_be_mended(ws, python):
    for text, said in [("def f(:", "SyntaxError"), ("1 / 0", "ZeroDivisionError"), ("import m.x", "ModuleNotFound")]:
        ws.fs.write_text("m.py", text)
        result = python("import m")
        assert said in result.stderr and "container" not in result.stderr
    ws.fs.write_text("m.py", "N = 1")
    assert python("import m\nm.N").value == 1
