"""What each common request may cost. Lower a figure when it falls, and raise one only on purpose."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

# SQL statements, round trips to a worker, and fsyncs. The last are exact, since one fewer would lose writes.
BUDGETS = {
    "write": (18, 0, 1),
    "read": (5, 0, 0),
    "cat": (12, 0, 0),
    "nl | sed -n": (12, 0, 0),
    "sed -i": (19, 0, 1),
    "sed -i with a pattern": (20, 1, 1),
    "grep -r": (18, 1, 0),
    "find": (15, 0, 0),
    "javascript": (15, 3, 0),
    "new workspace": (56, 0, 6),
    "new workspace after a while": (73, 0, 6),
}


@pytest.fixture(scope="module")
def costs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("budgets")
    tracing = ["strace", "-f", "--seccomp-bpf", "-o", folder / "calls", "-e", "trace=/^f(data)?sync$,/access"]
    counting = [sys.executable, Path(__file__).with_name("counting.py"), folder]
    found = json.loads(subprocess.run([*tracing, *counting], check=True, stdout=subprocess.PIPE).stdout)
    for name, calls in re.findall(r'"/begin (.*?)"(.*?)"/end"', (folder / "calls").read_text(), re.S):
        found[name].setdefault("fsyncs", set()).add(len(re.findall(r" f(?:data)?sync\(", calls)))
    return found


@pytest.mark.parametrize("name", BUDGETS)
def test_an_operation_keeps_to_its_budget(costs, name):
    statements, trips, fsyncs = BUDGETS[name]
    assert costs[name]["statements"] <= statements
    assert costs[name]["trips"] <= trips
    assert costs[name]["fsyncs"] == {fsyncs}


def test_an_open_workspace_compiles_no_statement_again(costs):
    assert {name for name in BUDGETS if costs[name]["compiled"]} == {"new workspace", "new workspace after a while"}
