"""The task that each framework's agent loop is scripted to do: report a bug, clone, reproduce, fix and verify."""

import subprocess

REPORT = "# Bug\n\n`total([1, 2])` gives 4, and should give 3.\n"
CLONE = "git clone -q upstream.git repo"
TEST = "cd repo && python3 -B -m unittest"
BUGGY_FILE, WRONG, RIGHT = "repo/shop.py", "sum(prices) + 1", "sum(prices)"

_SOURCE = f"def total(prices):\n    return {WRONG}\n"
_TESTS = """import unittest
from shop import total


class Totals(unittest.TestCase):
    def test_two_prices(self):
        self.assertEqual(total([1, 2]), 3)
"""


def prepare(ws, folder):
    """Put the repository to clone in the workspace. `folder` is an empty one on the host."""
    (project := folder / "project").mkdir()
    (project / "shop.py").write_text(_SOURCE)
    (project / "test_shop.py").write_text(_TESTS)
    git = ["git", "-c", "user.name=Tester", "-c", "user.email=tester@example.com"]
    for words in (
        ["init", "-q"],
        ["add", "."],
        ["commit", "-qm", "Add totals"],
        ["clone", "-q", "--bare", ".", "../up"],
    ):
        subprocess.run([*git, *words], cwd=project, check=True)
    ws.fs.import_from(folder / "up", "upstream.git")


def check(ws, shown_to_the_model):
    """`shown_to_the_model` is the text of the tool results, in order."""
    assert ws.fs.read_text("BUG_REPORT.md") == REPORT
    assert ws.fs.read_text(BUGGY_FILE) == _SOURCE.replace(WRONG, RIGHT)
    failed, passed = ([n for n, text in enumerate(shown_to_the_model) if word in text] for word in ("4 != 3", "\nOK"))
    assert failed and passed and failed[-1] < passed[0]
    assert ws.run("cd repo && git status --short").stdout == " M shop.py\n"
