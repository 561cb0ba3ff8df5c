"""A fresh JavaScript run against starting node, and whether the workers grow."""

import math
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import workstead
from benchmarks.harness import Row, check, compare
from workstead.backends._pool import pool

NOTES = "A line of a small file.\n" * 40
SOURCE = "import fs from 'node:fs'; process.stdout.write(fs.readFileSync('notes.txt', 'utf8'))"
FOR_NODE = "process.stdout.write(require('fs').readFileSync('notes.txt', 'utf8'))"  # its quickest form
COMPUTE = """let primes = 0;
for (let n = 2; n < 300000; n++) { let d = 2; while (d * d <= n && n % d) d++; if (d * d > n) primes++; }
console.log(primes)"""


def rows(scratch: Path) -> Iterator[Row]:
    def in_workspace() -> None:
        check(ws.run(SOURCE, backend="javascript").stdout, NOTES)

    def in_node() -> None:
        check(subprocess.run(["node", "-e", FOR_NODE], cwd=scratch, capture_output=True, text=True).stdout, NOTES)

    def in_new_worker() -> float:
        pool.retire(0)
        started = time.perf_counter()
        in_workspace()
        return (time.perf_counter() - started) * 1000

    def memory_after(runs: int) -> float:
        for _ in range(runs):
            in_workspace()
        time.sleep(0.2)  # a worker makes its next isolate after it has answered
        pids = ",".join(str(worker.process.pid) for worker in pool._workers)
        return sum(map(int, subprocess.check_output(["ps", "-o", "rss=", "-p", pids]).split())) / 1024

    (scratch / "notes.txt").write_text(NOTES)
    with workstead.open("demo", home=scratch / "home") as ws:
        ws.fs.write_text("notes.txt", NOTES)
        yield compare("A JavaScript run that reads a file", in_workspace, "`node -e`", in_node, at_most=0.2, rounds=100)
        yield Row("The same, first in a new worker", statistics.median(in_new_worker() for _ in range(7)), "ms", 500)
        early = memory_after(99)
        yield Row("Workers' memory after 5,000 JavaScript runs", memory_after(4900), "MiB", 1.2, early, "After 100")
        yield compare(
            "JavaScript: count the primes below 300,000",
            lambda: check(ws.run(COMPUTE, backend="javascript").stdout, "25997\n"),
            "`node -e`",
            lambda: check(subprocess.check_output(["node", "-e", COMPUTE]), b"25997\n"),
            at_most=math.inf,
            rounds=3,
        )
