"""1,000 agents at once on one server, each pausing 12 s between everyday steps, for five minutes."""

import json
import math
import os
import random
import resource
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from pathlib import Path

import workstead
from benchmarks.harness import Row, check
from benchmarks.serving import Connection, Server, serving

PROJECTS, PAUSE = 10, 12
SECONDS = float(os.environ.get("LOAD_SECONDS", 300))
SOURCE = "".join(f"def f{number}(x):\n    return x + {number}\n" for number in range(30))
# By weight. About 15% of developers' tool calls need real Linux.
MIX = {"read": 20, "write": 10, "cat": 10, "grep": 15, "ls": 10, "sed": 10, "append": 10, "python": 15}


class Agent:
    """Checks every answer, and remembers what it has been told is saved."""

    def __init__(self, number: int) -> None:
        self.name = f"p{number % PROJECTS}/agent{number}"
        self.files = {"log.txt": "", "version.txt": "0\n", "notes.txt": ""}
        self.times: list[tuple[bool, float]] = []  # whether it needed the container, and milliseconds
        self.errors: list[str] = []
        self._random = random.Random(number)

    def work(self, server: Server, began: float, seconds: float) -> None:
        with closing(Connection(server)) as connection:
            time.sleep(max(0, began + self._random.uniform(0, PAUSE) - time.monotonic()))
            while time.monotonic() < began + seconds:
                [kind], started = self._random.choices(list(MIX), list(MIX.values())), time.perf_counter()
                try:
                    self.step(connection, kind, f"{len(self.times) + 1}\n")
                except (AssertionError, OSError) as error:
                    self.errors.append(str(error))
                    connection.close()
                self.times.append((kind == "python", (time.perf_counter() - started) * 1000))
                time.sleep(PAUSE)

    def step(self, connection: Connection, kind: str, mark: str) -> None:
        def run(source: str, expected: str = "") -> None:
            result = json.loads(connection.send("POST", f"{self.name}/runs", {"source": source}))
            check((result["status"], result["exit_code"], result["stdout"]), ("completed", 0, expected))

        if kind == "read":
            check(connection.send("GET", f"{self.name}/files/log.txt").decode(), self.files["log.txt"])
        elif kind == "write":
            connection.send("PUT", f"{self.name}/files/notes.txt", (mark * 300).encode())
            self.files["notes.txt"] = mark * 300
        elif kind == "cat":
            run("cat version.txt", self.files["version.txt"])
        elif kind == "grep":
            run("grep -rn 'def f7(' src | wc -l", "20\n")
        elif kind == "ls":
            run("ls src | head -n 2", "m0.py\nm1.py\n")
        elif kind == "sed":
            run(f"sed -i 's/^[0-9]*$/{mark.strip()}/' version.txt")
            self.files["version.txt"] = mark
        elif kind == "append":
            run(f"echo {mark.strip()} >> log.txt")
            self.files["log.txt"] += mark
        else:
            run(f"python3 -B -c 'from src.m1 import f0; print(f0({mark.strip()}))' | tee -a log.txt", mark)
            self.files["log.txt"] += mark


def rows(scratch: Path) -> Iterator[Row]:
    yield from _crowd(scratch / "all", 1000, SECONDS)
    yield from _crowd(scratch / "half", 500, SECONDS / 5)  # what a machine that falls behind can keep up with


def save_template(home: Path, project: int) -> None:
    with workstead.open(f"p{project}/origin", home=home) as origin:
        for path, text in ({f"src/m{number}.py": SOURCE for number in range(20)} | Agent(project).files).items():
            origin.fs.write_text(path, text)
        origin.save_template("base")


def _crowd(home: Path, size: int, seconds: float) -> Iterator[Row]:
    agents = [Agent(number) for number in range(size)]
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65536), most))  # a connection for each agent
    for project in range(PROJECTS):
        save_template(home, project)
    with serving(home) as server, ThreadPoolExecutor(size) as threads:
        with closing(Connection(server)) as connection:
            for agent in agents:
                connection.send("PUT", agent.name, {"template": "base"})
        began, peak = time.monotonic() + 2, 0.0
        working = [threads.submit(agent.work, server, began, seconds) for agent in agents]
        while wait(working, timeout=2).not_done:
            peak = max(peak, server.mebibytes())
        for each in working:
            each.result()
        server.process.kill()  # what it has acknowledged must not depend on a clean end
    errors = [error for agent in agents for error in agent.errors]
    print(*errors[:5], sep="\n", file=sys.stderr)
    times = defaultdict[bool, list[float]](list)
    for in_container, milliseconds in (each for agent in agents for each in agent.times):
        times[in_container].append(milliseconds)
    steps = len(times[False]) + len(times[True])
    yield Row(f"{size:,} agents, {steps:,} steps: errors", len(errors), "steps", 0)
    yield Row("The same: lost after `kill -9`", sum(_lost(home, agent) for agent in agents), "files", 0)
    for kind, samples in (("all steps", times[False] + times[True]), ("container steps", times[True])):
        percentiles = statistics.quantiles(samples, n=100)
        yield Row(f"The same: p50 of {kind}", percentiles[49], "ms", math.inf)
        yield Row(f"The same: p99 of {kind}", percentiles[98], "ms", math.inf)
    yield Row("The same: peak memory", peak, "MiB", math.inf)


def _lost(home: Path, agent: Agent) -> int:
    with workstead.open(agent.name, home=home, create=False) as ws:
        return sum(ws.fs.read_text(path) != text for path, text in agent.files.items())
