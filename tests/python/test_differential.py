"""Everyday scripts give CPython's output, exit code, traceback and files."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

_, *PARTS = re.split(r"^## (.+)\n", Path(__file__).with_name("scripts.txt").read_text("utf-8"), flags=re.MULTILINE)
SCRIPTS = dict(zip(PARTS[::2], PARTS[1::2], strict=True))
FILES = {
    "config.json": '{"name": "démo", "deps": {"a": 1.0}}'.encode(),
    "sales.csv": '\ufeffrégion,amount\r\nnörd,1.5\r\n"a,\r\nb",2\r\nnörd,3'.encode(),
    "log.txt": b"INFO 1 the start\nWARN the disk\n\nERROR 22 The end\n",
    "crlf.txt": b"a\r\nb\rc\nd",
    "latin.txt": b"caf\xe9\n",
    "project.toml": b'[project]\nname = "x"\n',
    "helpers.py": b"\xef\xbb\xbfdef double(n):\r\n    return n * 2\r\nif __name__ == '__main__':\r\n    print('main')",
    "pkg/__init__.py": b"from .mod import f\nVERSION = 1\n",
    "pkg/mod.py": b"import helpers\nprint('loading', __name__)\ndef f():\n    return len(open('log.txt').read())\n",
    "pkg/sub/__init__.py": b"",
    "pkg/sub/deep.py": b"from .. import mod\nfrom ..mod import f\ndef depth():\n    return f() + mod.f()\n",
    "space/inner.py": b"NAME = __name__\n",
}
STDIN = "Zoë\na,b\r\nc\nlast".encode()


def outline(stderr):
    """Which lines a traceback passes through, and how it ends."""
    places = re.findall(r'File "(?:<.*>|.*/(.*))", line (\d+)', stderr)
    return list(dict.fromkeys(places)), stderr.splitlines()[-1:]


@pytest.mark.parametrize("name", SCRIPTS)
def test_it_does_what_cpython_does(name, ws, python, tmp_path):
    for path, data in FILES.items():
        ws.fs.write_bytes(path, data)
    ws.fs.export_to(real := tmp_path / "real")
    env = {"GIVEN": "yes", "TZ": "UTC"}
    command = [sys.executable, "-B", "-Xutf8", "-Wignore", "-c", SCRIPTS[name]]
    expected = subprocess.run(command, cwd=real, env=env, input=STDIN, capture_output=True)

    result = python(SCRIPTS[name], env=env, stdin=STDIN)

    assert result.notices == []
    assert outline(result.stderr) == outline(expected.stderr.decode())
    assert (result.stdout, result.exit_code) == (expected.stdout.decode(), expected.returncode)
    ws.fs.export_to(ours := tmp_path / "ours")
    assert contents(ours) == contents(real)


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}
