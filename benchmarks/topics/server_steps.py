"""The processor time that a step of `server_load` takes, in the server and everything that it starts."""

import math
import os
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from benchmarks.harness import Row
from benchmarks.serving import Connection, serving
from benchmarks.topics.server_load import MIX, Agent, save_template

ROUNDS = 20
OTHERS = [kind for kind, weight in MIX.items() if kind != "python" for _ in range(weight // 5)]
_PAUSE = 0.6  # the container goes to sleep, and the audit drains


def rows(scratch: Path) -> Iterator[Row]:
    agent = Agent(0)
    save_template(scratch / "home", 0)
    with serving(scratch / "home") as server, closing(Connection(server)) as connection:
        connection.send("PUT", agent.name, {"template": "base"})
        for name, kinds in (("A container step", ["python"]), ("Any other step", OTHERS)):
            spent = []
            for number in range(ROUNDS + 1):
                for kind in kinds:
                    agent.step(connection, kind, f"{number}\n")
                time.sleep(_PAUSE)
                spent.append(_busy_seconds())
            yield Row(f"{name}, CPU", (spent[-1] - spent[0]) * 1000 / ROUNDS / len(kinds), "ms", math.inf)


def _busy_seconds() -> float:
    """Of the whole machine, which must be idle otherwise: a process that outlives its parent is in nobody's total."""
    user, nice, system, _, _, interrupts, soft_interrupts = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + interrupts + soft_interrupts) / os.sysconf("SC_CLK_TCK")
