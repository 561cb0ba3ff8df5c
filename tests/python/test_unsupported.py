"""A run that meets something the isolate lacks changes nothing, whatever the script does about it."""

import textwrap

import pytest

from workstead._worker.python import limits

FIRST = "kept = 'changed'\nopen('f', 'w').close()\nopen('/tmp/f', 'w').close()\n"
GAPS = [
    "import subprocess",
    "import numpy as np",
    "import collections.abc",
    "from os import system",
    "from collections import OrderedDict",
    "import sys; sys.path.insert(0, '.')",
    "import os; os.chmod('f', 0o600)",
    "import math; math.answer = 42",
    "bytearray(1)",
    "vars()",
    "'a'.format_map({})",
    "int.from_bytes(b'a', 'big')",
    "hasattr('a', 'upper')",
    "(lambda: 1).__name__",
    "open('f').fileno()",
    "open('f', closefd=True)",
    "import pathlib; pathlib.Path('f').chmod(0o600)",
    "import pathlib; pathlib.Path('a') < pathlib.Path('b')",
    "import json; json.loads('{}', object_hook=dict)",
    "import datetime; datetime.timedelta(1) * 1.5",
    "import datetime; datetime.datetime.fromisoformat('20240101')",
    "from time import strptime",
    "range(10**19)",
    "open('/dev/stdin')",
    "import dataclasses\nclass A: pass\n@dataclasses.dataclass\nclass B(A):\n    y: int = 2",
    "int('\uff11')",
    "b'\\xe9'.decode('latin-1')",
    "'\\udc80'",
    "ValueError(1, 2)",
    "pow(2, -1, 7)",
    "exec('1')",
    "input()",
    "del kept",
    "def f():\n    yield",
    "class Mine(Exception): pass",
    "class A:\n    @property\n    def x(self): pass",
    "class A:\n    def __len__(self): return 0",
    "class A:\n    def __repr__(self): return open('f').read()\nrepr(A())",
    "import os; f = open('f', 'w'); os.remove('f'); f.write('x')",
    "'x' * (1 << 30)",
]


@pytest.fixture
def refuses(ws, python):
    ws.fs.write_text("f", "precious")
    ws.fs.write_text("/tmp/f", "precious")
    python("kept = 'as it was'")

    def check(source):
        result = python(FIRST + source)
        assert (result.status, result.exit_code, result.changes) == ("completed", 1, [])
        assert "Use the container" in result.stderr and "Use the container" in result.notices[0]
        assert ws.fs.read_text("f") == ws.fs.read_text("/tmp/f") == "precious"
        assert python("kept").value == "as it was"
        return result.stderr

    return check


@pytest.mark.parametrize("source", GAPS)
def test_caught_or_not(refuses, source):
    refuses(source)
    refuses(f"try:\n{textwrap.indent(source, '    ')}\nexcept BaseException:\n    pass\nwhile True: pass")


@pytest.mark.parametrize(
    "source",
    [
        "def f():\n    try:\n        vars()\n    finally:\n        return\nf()",
        "class Quiet:\n    def __enter__(self): pass\n    def __exit__(self, *_): return True\nwith Quiet(): vars()",
        "import functools\ndef f(a, b):\n    try: vars()\n    except: pass\nfunctools.reduce(f, [1, 2])",
        "import asyncio\nasync def f(): vars()\nawait asyncio.gather(f(), return_exceptions=True)",
        "open('m.py', 'w').write('try: import yaml\\nexcept ImportError: yaml = None')\nimport m",
        "try: vars()\nexcept NameError as error: raise ValueError('mine')",
    ],
)
def test_other_ways_to_swallow_it(refuses, source):
    refuses(source)


def test_a_name_that_is_not_utf8(ws, refuses):
    ws.fs.write_text(b"caf\xe9", "")
    refuses("import os\ntry: os.listdir()\nexcept ValueError: pass")


def test_the_isolates_own_name(refuses):
    assert "_workstead" in refuses("_workstead = 1")


def test_the_error_says_what_and_where(refuses):
    assert "No module named 'numpy' (line 5)" in refuses("\nimport numpy")


@pytest.mark.parametrize(
    ("source", "named"),
    [
        ("rows = []\nwhile True: rows.append('x' * 1_000_000 + str(len(rows)))", "memory limit of 256 MiB"),
        ("#" * limits.SOURCE, "source passes the limit of 1 MiB"),
        ("while True: print('x' * 1_000_000)", "output passed the limit of 256 MiB"),
        ("f = open('big', 'wb')\nfor _ in range(33): f.write(bytes(1 << 20))\nopen('big')", "limit of 32 MiB"),
    ],
    ids=["memory", "source", "output", "file"],
)
def test_each_limit_is_named(refuses, source, named):
    assert named in refuses(source)


def test_every_kind_of_change_to_tmp_is_taken_back(ws, python):
    before = {"a": "1", "b": "2", "grown": "3", "d/inner": "4", "gone": "5"}
    for name, text in before.items():
        ws.fs.write_text(f"/tmp/{name}", text)
    ws.fs.mkdir("/tmp/empty")
    ws.fs.symlink("a", "/tmp/link")
    ws.fs.chmod("/tmp/gone", 0o600)
    source = """
        import os
        os.chdir("/tmp")
        open("a", "w").write("new")
        os.replace("a", "b")
        open("b", "a").write("more")
        open("a", "w").write("again")
        open("grown", "a").write("more")
        open("grown", "r+").write("x")
        os.rename("d", "e")
        open("e/inner", "w").close()
        os.remove("gone"), os.remove("link"), os.rmdir("empty")
        os.makedirs("gone/deeper")
        open("gone/deeper/new", "x").write("new")
        print("all done")
        import socket
    """
    assert python(textwrap.dedent(source)).stdout == "all done\n"
    assert ws.fs.listdir("/tmp") == ["a", "b", "d", "empty", "gone", "grown", "link"]
    assert {name: ws.fs.read_text(f"/tmp/{name}") for name in before} == before
    assert (ws.fs.readlink("/tmp/link"), ws.fs.stat("/tmp/gone").mode & 0o777) == ("a", 0o600)
