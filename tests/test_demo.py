import os
import re
import subprocess
import sys
from pathlib import Path

DEMO = Path(__file__).parent.parent / "examples/fix_a_bug.py"


def run_demo(cwd, **env):
    return subprocess.run([sys.executable, DEMO], cwd=cwd, env=os.environ | env, capture_output=True, text=True)


def test_the_demo_fixes_the_bug_and_says_where_each_step_ran(tmp_path, home):
    demo = run_demo(tmp_path)

    assert demo.returncode == 0, demo.stdout + demo.stderr
    assert "scripted" in demo.stdout
    backends = re.findall(r"^\S.* (\w+) +[\d.]+ ms$", demo.stdout, re.MULTILINE)
    assert " ".join(backends) == "files shell shell files container files container files shell shell"
    assert demo.stdout.index("FAILED (failures=1)") < demo.stdout.index("    OK\n")
    assert not home.exists()


def test_the_demo_fails_when_a_step_goes_otherwise(tmp_path):
    without_bubblewrap = run_demo(tmp_path, PATH=str(tmp_path))

    assert without_bubblewrap.returncode == 1
    assert "The demo failed: expected it to run in the container" in without_bubblewrap.stderr
