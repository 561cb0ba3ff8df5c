"""Read a workspace back after a crash or a fault."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

from helpers import stored_tree

_SURVEY = "find /workspace /home/agent -mindepth 1 -printf '%y %m %p\\n' -type f -exec sha256sum {} +"


def digest(data):
    return hashlib.sha256(data).hexdigest()


def files_of(ws):
    return {
        f"{top}/{path}": (kind, mode, links, digest(content) if kind == "file" else content)
        for top in ("/workspace", "/home/agent")
        for path, (kind, mode, links, content) in stored_tree(ws, top).items()
    }


def assert_container_agrees(ws):
    expected = []
    for path, (kind, mode, _, content) in files_of(ws).items():
        expected.append(f"{'l' if kind == 'symlink' else kind[0]} {mode:o} {path}")
        if kind == "file":
            expected.append(f"{content}  {path}")
    result = ws.run(_SURVEY, backend="container")
    assert (result.status, result.stderr, result.changes) == ("completed", "", []), result
    assert not set(result.stdout.splitlines()) ^ set(expected), set(result.stdout.splitlines()) ^ set(expected)


def run_module(module, *arguments, prefix=(), **env):
    """Run one of this folder's programs in a process of its own, and return what it printed."""
    command = [*map(str, prefix), sys.executable, "-m", f"crashes.{module}", *map(str, arguments)]
    env = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1]), **env}
    done = subprocess.run(command, env=env, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
