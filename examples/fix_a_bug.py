"""An agent fixes a real bug in a real project. Run it with `make demo`.

In more-itertools 9.0.0, `split_after` yields a stray empty list when its last allowed split falls on the last item.
Its authors fixed that in 9.1.0. No model runs here: the calls that an agent would make are written out below.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from sdists import fetch_source

import workstead

PROJECT = ("more-itertools", "9.0.0", "5a6257e40878ef0520b1803990e3e22303a41b5714006c32a3fd8304b26ea1ab")
MODULE = "repo/more_itertools/more.py"
TEST_FILE = "repo/tests/test_split_after.py"
RUN_TESTS = "set -o pipefail; cd repo && python -m unittest -qb 2>&1 | tee ../tests.log"

TEST = """\
from unittest import TestCase

from more_itertools import split_after


class SplitOnLastItemTest(TestCase):
    def test_no_empty_list_follows(self):
        parts = split_after([1, 2, 0], lambda n: n == 0, maxsplit=1)
        self.assertEqual(list(parts), [[1, 2, 0]])
"""
BUG = """\
            yield buf
            if maxsplit == 1:
                yield list(it)
"""
FIX = """\
            yield buf
            if maxsplit == 1:
                if rest := list(it):
                    yield rest
"""


def fix_the_bug(source: Path, home: str) -> None:
    with workstead.open("demo/split-after", home=home) as ws:
        step("Import the project", lambda: ws.fs.import_from(source, "repo"))
        run(ws, "Search for the function", "grep -rn 'def split_after' repo", "shell", shows="more.py:1366:")
        run(ws, "Read it", f"sed -n '1387,1399p' {MODULE}", "shell", shows=BUG)
        step("Write a regression test", lambda: call(ws, "write", path=TEST_FILE, content=TEST))
        run(ws, "Run the tests: one fails", RUN_TESTS, "container", shows="FAILED (failures=1)", exit_code=1)
        step("Edit the function", lambda: call(ws, "edit", path=MODULE, edits=[{"old": BUG, "new": FIX}]))
        run(ws, "Run the tests: all pass", RUN_TESTS, "container", shows="\nOK\n")
        before = contents(ws)
        step("Close the workspace", ws.close)

    with workstead.open("demo/split-after", home=home, create=False) as ws:
        run(ws, "Reopen it: the fix is there", f"grep -n 'if rest := ' {MODULE}", "shell", shows="1394:")
        run(ws, "So is what the container wrote", "tail -n 3 tests.log", "shell", shows="Ran 690 tests")
        expect(contents(ws) == before, "the files to be as they were before closing")
    print(f"\nThe bug is fixed, and all {len(before)} files came back byte for byte.")


def step(title: str, action: Callable[[], str | None]) -> None:
    """A step that works on the files directly, and so needs no backend."""
    started = time.perf_counter()
    output = action()
    show(title, "files", time.perf_counter() - started, (output or "").splitlines())


def call(ws: workstead.Workspace, tool: str, **arguments: object) -> str:
    result = ws.tools.call(tool, arguments)
    expect(not result.is_error, f"the {tool} tool to succeed, but it said: {result.text}")
    return result.text


def run(ws: workstead.Workspace, title: str, command: str, backend: str, *, shows: str, exit_code: int = 0) -> None:
    """`backend` is only checked: Workstead chooses where the command runs."""
    result = ws.run(command)
    output = result.stdout + result.stderr
    lines = [line for line in output.splitlines() if line.strip("-=")]  # without blank lines and rules
    show(title, result.backend, result.duration, [f"$ {command}", *lines])
    expect(result.backend == backend, f"it to run in the {backend}, not the {result.backend}")
    expect(result.exit_code == exit_code, f"exit code {exit_code}, not {result.exit_code}")
    expect(shows in output, f"the output to hold {shows!r}")


def contents(ws: workstead.Workspace) -> dict[str, bytes]:
    paths = [f"{folder}/{name}" for folder, _, names in ws.fs.walk() for name in names]
    return {path: ws.fs.read_bytes(path) for path in paths}


def show(title: str, backend: str, seconds: float, lines: list[str]) -> None:
    print(f"\n{title:<50}{backend:>10}{seconds * 1000:>9.1f} ms", *(f"    {line}" for line in lines), sep="\n")


def expect(held: bool, what: str) -> None:
    if not held:
        sys.exit(f"The demo failed: expected {what}")


if __name__ == "__main__":
    project = fetch_source(*PROJECT)
    print("Fixing a real bug in more-itertools 9.0.0: split_after can yield a stray empty list.")
    print("The agent's calls are scripted: no model runs. Each step shows where it ran, and how long it took.")
    with tempfile.TemporaryDirectory() as temporary_home:
        try:
            fix_the_bug(project, temporary_home)
        except workstead.Error as error:
            sys.exit(f"The demo failed: {error}")
