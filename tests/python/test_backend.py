import asyncio
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import workstead
from helpers import descendants, eventually
from workstead.backends import Python
from workstead.backends._pool import pool


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("x = 1", None),
        ("", None),
        ("{'a': (1, 2.0, None, True), 'é': 10**30}", {"a": [1, 2.0, None, True], "é": 10**30}),
        ("{1: 'a', '1': 'b'}", "{1: 'a', '1': 'b'}"),
        ("[{1}, b'a']", "[{1}, b'a']"),
        ("float('nan')", "nan"),
        ("x = []\nx.append(x)\nx", "[[...]]"),
        ("class A:\n    def __repr__(self): return 'an A'\nA()", "an A"),
        ("\ufeffx = 1\r\nx", 1),
    ],
)
def test_the_value_is_json_or_else_its_repr(python, source, value):
    result = python(source)
    assert (result.exit_code, result.value) == (0, value)


def test_the_value_is_bounded(python):
    result = python("x = 'a' * (1 << 20)\nx")
    assert (result.exit_code, result.value) == (1, None) and "limit of 1 MiB" in result.stderr
    assert python("len(x)").value == 1 << 20


def test_runaway_recursion_is_an_ordinary_error(python):
    result = python("def f():\n    f()\nf()")
    assert result.notices == [] and "RecursionError" in result.stderr and len(result.stderr) < 1000


def test_auto_never_chooses_it():
    with workstead.open("only", backends=[Python()]) as ws, pytest.raises(workstead.Error):
        ws.run("1 + 1")


def test_policy_and_the_audit_apply(ws, python):
    for name in ("secret.py", "fixed", "seen"):
        ws.fs.write_text(name, "x = 1")
    ws.policy.set(hidden=["secret.py"], read_only=["fixed"])
    assert "FileNotFoundError" in python("open('secret.py')").stderr
    assert "No module named 'secret'" in python("import secret").stderr
    assert "PermissionError" in python("open('fixed', 'a')").stderr
    result = python("import os\nopen('seen').read(), os.listdir()")
    assert result.value == ["x = 1", ["fixed", "seen"]]
    assert ("read", "/workspace/seen") in [(r.op, r.target) for r in ws.audit.records() if r.run == result.id]


def test_links(ws, python):
    ws.fs.write_text("real/f", "x")
    ws.fs.symlink("real", "folder")
    ws.fs.symlink("nowhere", "dangling")
    source = "import os\nos.path.realpath('folder/f'), os.path.exists('dangling'), list(os.walk('.'))"
    walked = [[".", ["folder", "real"], ["dangling"]], ["./real", [], ["f"]]]
    assert python(source).value == ["/workspace/real/f", False, walked]
    assert python("os.remove('folder')").changes == [workstead.Change("/workspace/folder", "removed")]


def test_a_file_of_millions_of_lines(ws, python):
    ws.fs.write_text("lines", "abc\n" * 7_000_000)
    assert python("len(open('lines').read())").value == 28_000_000
    result = python("file = open('lines')\nfirst = file.readline()")
    assert (result.notices, python("first").value) == ([], "abc\n")


@pytest.mark.parametrize("source", ["python3 -c 'print(1)'", "pip install rich", "!ls", "```python\n1\n```"])
def test_what_is_not_python_gets_a_hint(python, source):
    assert "takes plain Python source" in python(source).stderr
    assert "takes plain Python source" not in python("python = (").stderr


def test_many_calls(python):
    assert python("import os\nsum(os.path.exists('.') for _ in range(3000))").value == 3000


def test_functions():
    async def later(n, *, by):
        await asyncio.sleep(0)
        return {"n": n * by}

    def fails():
        raise ValueError("not supported today")

    release = threading.Event()
    functions = {"later": later, "fails": fails, "odd": lambda: {1}, "hangs": release.wait}
    with workstead.open("calls", backends=[Python(functions=functions)]) as ws:
        assert "later, fails" in ws.runtime.backends[0].description
        assert ws.run("later(2, by=3), await later(1, by=1)", backend="python").value == [{"n": 6}, {"n": 1}]
        for source, said in [
            ("fails()", "not supported today"),
            ("odd()", "JSON value"),
            ("later({1})", "JSON values"),
        ]:
            result = ws.run(source, backend="python")
            assert (result.exit_code, result.notices) == (1, []) and said in result.stderr
        assert "functions stand" in ws.run("later(1, by=1)\nimport socket", backend="python").stderr
        assert ws.run("hangs()", backend="python", timeout=0.5).status == "timed_out"
        release.set()
    with workstead.open("calls") as ws:
        assert "NameError" in ws.run("later(1, by=1)", backend="python").stderr


@pytest.mark.parametrize("functions", [{"a b": len}, {"open": len}, {"for": len}, {"_x": len}, {"f": 1}, [len]])
def test_bad_functions_are_refused(functions):
    with pytest.raises(workstead.InvalidArgumentError):
        Python(functions=functions)


def test_without_the_extra_it_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "pydantic_monty", None)
    for name, backends in (("default", None), ("named", [Python()])):
        with (
            workstead.open(name, backends=backends) as ws,
            pytest.raises(workstead.Error, match=r"workstead\[python\]"),
        ):
            ws.run("1", backend="python")


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def wait_until_gone(pids):
    assert len(pids) >= 3  # a worker, its follower and Monty
    eventually(lambda: not any(map(is_alive, pids)))


@pytest.mark.parametrize("ending", ["killed", "idle"])
def test_no_process_stays_or_has_the_hosts_environment(ws, python, monkeypatch, ending):
    pool.retire(0)
    others = descendants(os.getpid())
    monkeypatch.setenv("HOST_ONLY", "secret")
    run = ws.runtime.exec("print(1)\n" + "while True: pass" * (ending == "killed"), backend="python")
    next(iter(run))
    pids = [pid for pid in descendants(os.getpid()) if pid not in others]
    assert not any(b"HOST_ONLY" in Path(f"/proc/{pid}/environ").read_bytes() for pid in pids)
    if ending == "killed":
        run.kill()
    run.result()
    pool.retire(0)
    wait_until_gone(pids)


def test_none_outlives_the_host():
    source = (
        "import workstead; workstead.open('a').run('print(1)\\nwhile True: pass', backend='python', on_output=print)"
    )
    with subprocess.Popen([sys.executable, "-u", "-c", source], stdout=subprocess.PIPE) as host:
        host.stdout.readline()
        pids = descendants(host.pid)
        host.send_signal(signal.SIGKILL)
    wait_until_gone(pids)
