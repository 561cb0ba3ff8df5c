"""A cell in a warm kernel against starting Python, and the first cell of a new one."""

import statistics
import subprocess
from collections.abc import Iterator
from pathlib import Path

import workstead
from benchmarks.harness import Row, check, compare


def rows(scratch: Path) -> Iterator[Row]:
    def in_kernel() -> None:
        check(ws.run("print(sum(rows))", backend="kernel").stdout, "6\n")

    def in_python() -> None:
        command = ["/usr/bin/python3", "-c", "print(sum([1, 2, 3]))"]
        check(subprocess.run(command, capture_output=True, text=True).stdout, "6\n")

    first = []
    for _ in range(7):
        with workstead.open("demo", home=scratch / "home") as ws:
            first.append(ws.run("rows = [1, 2, 3]", backend="kernel").duration * 1000)
    with workstead.open("demo", home=scratch / "home") as ws:
        ws.run("rows = [1, 2, 3]", backend="kernel")
        yield compare("A cell in a warm kernel", in_kernel, "`python3 -c`", in_python, at_most=2, rounds=100)
    yield Row("The first cell of a new kernel", statistics.median(first), "ms", 500)
