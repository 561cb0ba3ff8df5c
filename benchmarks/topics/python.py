"""The Python isolate: a run, the calls that go to the host, and what earlier runs leave behind."""

import json
import math
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import workstead
from benchmarks.harness import Row, check, compare
from workstead.backends._pool import pool

NUMBERS = json.dumps(list(range(100)))
ADD_UP = "import json\nprint(sum(json.load(open('numbers.json'))))"
TIMES = 5000
LOOPS = {
    "each `write`": f"with open('lines', 'w') as file:\n  for n in range({TIMES}): file.write('line\\n')\nprint(n)",
    "each call of `re`": f"import re\nfor n in range({TIMES}): re.search('n.', 'line')\nprint(n)",
    "each line of a file": "for n, line in enumerate(open('lines')): pass\nprint(n)",
}


def rows(scratch: Path) -> Iterator[Row]:
    def run(source: str = ADD_UP, printed: str = "4950\n") -> None:
        result = ws.run(source, backend="python")
        check((result.stdout, result.stderr), (printed, ""))

    def in_python() -> None:
        done = subprocess.run(["/usr/bin/python3", "-c", ADD_UP], cwd=scratch, capture_output=True, text=True)
        check(done.stdout, "4950\n")

    def milliseconds(*arguments: str, prepare: Callable[[], object] = lambda: None) -> float:
        times = []
        for _ in range(7):
            prepare()
            began = time.perf_counter()
            run(*arguments)
            times.append((time.perf_counter() - began) * 1000)
        return statistics.median(times)

    (scratch / "numbers.json").write_text(NUMBERS)
    with workstead.open("demo", home=scratch / "home") as ws:
        ws.fs.write_text("numbers.json", NUMBERS)
        yield compare("A Python run that reads a file", run, "`python3 -c`", in_python, at_most=math.inf, rounds=200)
        yield Row("The same, first in a new worker", milliseconds(prepare=lambda: pool.retire(0)), "ms", math.inf)
        for _ in range(400):
            run()
        yield Row("The same after 600 others", milliseconds(), "ms", math.inf)
        run("held = [[] for _ in range(1_000_000)]\nheld = None", "")
        yield Row("The same after one that held a million lists", milliseconds(), "ms", math.inf)
        ws.run("%reset", backend="python")
        fixed = milliseconds("print(0)", "0\n")
        for name, loop in LOOPS.items():
            yield Row(f"Python: {name}", (milliseconds(loop, f"{TIMES - 1}\n") - fixed) * 1000 / TIMES, "µs", math.inf)
