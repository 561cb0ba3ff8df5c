"""The unit costs from which docs/fleet-scale.md reckons."""

import math
import os
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.harness import Row, check
from benchmarks.nodes import Fleet, running_fleet
from benchmarks.serving import Connection, Server
from benchmarks.topics.fleet import tree

AGENTS, ROUNDS = 20, 40
# An agent's steps, in turn: a read, two commands that change nothing, a write, and a command that does.
STEPS: list[Callable[[Connection, str, int], object]] = [
    lambda node, name, n: node.send("GET", f"{name}/files/d0/f{n % 100}"),
    lambda node, name, n: node.send("POST", f"{name}/runs", {"source": f"cat d0/f{n % 100}"}),
    lambda node, name, n: node.send("POST", f"{name}/runs", {"source": "grep -c a d0/f1 d0/f2"}),
    lambda node, name, n: node.send("PUT", f"{name}/files/new{n}", os.urandom(1024).hex().encode()),
    lambda node, name, n: node.send("POST", f"{name}/runs", {"source": f"echo {n} >> notes"}),
]


def rows(scratch: Path) -> Iterator[Row]:
    names = [f"bench/a{number}" for number in range(AGENTS)]
    with running_fleet(scratch) as fleet:
        node = Connection(server := fleet.start())
        for name, files in (("bench/seed", 100), ("bench/large", 40_000)):
            node.send("PUT", name)
            node.send("POST", f"{name}/import", tree(files))
        node.send("POST", "bench/seed/template", {"name": "base"})

        def create() -> None:
            for name in names:
                node.send("PUT", name, {"template": "base"})

        def work() -> None:
            for number in range(ROUNDS):
                for name in names:
                    STEPS[number % len(STEPS)](node, name, number)
                fleet.quiet()  # as in an agent's pause, so that no two steps share a commit of their audit

        yield from _measured(fleet, server, "Make a workspace from a template", AGENTS, create)
        yield from _measured(fleet, server, "A step", AGENTS * ROUNDS, work)
        server.process.terminate()
        server.process.wait()

        node = Connection(server := fleet.start())
        node.send("PUT", "bench/warm", {"template": "base"})

        def wake() -> None:
            for name in names:
                check(len(node.send("GET", f"{name}/files/new3")), 2048)

        yield from _measured(fleet, server, f"Wake one of {ROUNDS} steps on a new node", AGENTS, wake)
        began = time.perf_counter()
        check(len(node.send("GET", "bench/large/files/d0/f0")), 200)
        yield Row(
            "Wake one of 40,000 files and 8 MB on a new node", (time.perf_counter() - began) * 1000, "ms", math.inf
        )


def _measured(fleet: Fleet, server: Server, what: str, count: int, work: Callable[[], None]) -> Iterator[Row]:
    mark, stored, cpu = fleet.quiet(), sum(fleet.bucket.sizes("").values()), server.cpu_seconds()
    work()
    fleet.quiet()
    cpu, verbs = server.cpu_seconds() - cpu, Counter(each.method for each in fleet.since(mark))
    for name, total, unit in (
        ("writes", verbs["PUT"], "trips"),
        ("reads and listings", verbs["GET"], "trips"),
        ("kept in the bucket", sum(fleet.bucket.sizes("").values()) - stored, "bytes"),
        ("the node's processor time", cpu * 1000, "ms"),
    ):
        yield Row(f"{what}: {name}", total / count, unit, math.inf)
