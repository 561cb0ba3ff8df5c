"""How long an agent that mostly thinks holds a container. It runs at real durations, and takes 280 seconds."""

import time
from collections.abc import Iterator
from pathlib import Path

import workstead
from benchmarks.harness import Row, check

STEPS = 20
THOUGHT_SECONDS = 12
WORK_SECONDS = 2


def rows(scratch: Path) -> Iterator[Row]:
    with workstead.open("agent", home=scratch / "home") as ws:
        for step in range(STEPS):
            time.sleep(THOUGHT_SECONDS)
            result = ws.run(f"sleep {WORK_SECONDS}; echo {step} >> steps; wc -l < steps", backend="container")
            check(result.stdout, f"{step + 1}\n")
        time.sleep(1)  # the last container's wait for another command counts too
        used, work = ws.usage(), STEPS * WORK_SECONDS
    check((used.runs, used.container_seconds >= work), ({"container": STEPS}, True))
    name = f"Container time, {STEPS} steps of an agent"
    yield Row(name, used.container_seconds, "s", 1.25, work, "Its work")
    always_on = STEPS * (THOUGHT_SECONDS + WORK_SECONDS)
    yield Row(name, used.container_seconds, "s", round(1.25 * work / always_on, 2), always_on, "Always on")
