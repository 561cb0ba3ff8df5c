"""What gVisor costs, against the same command in namespaces. It uses the `runsc` that is on PATH."""

import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import workstead
from benchmarks.harness import Row, check, compare
from workstead.backends import Container

NO_TARGET = float("inf")
WORK = (  # each with its rounds, and the changes that it makes
    ("Warm command", "true", 30, 0),
    ("Start Python, import asyncio", "python3 -c 'import asyncio'", 5, 0),
    ("Create 1,000 files", "mkdir made{n}; for i in $(seq 1000); do echo $i {n} > made{n}/$i; done", 3, 1001),
    ("Read 1,000 files", "cat made0/* > /dev/null", 3, 0),
    ("Write 64 MiB", "head -c 64M /dev/urandom > large{n}", 3, 1),
    ("Read 64 MiB", "cat large0 > /dev/null", 5, 0),
)


def rows(scratch: Path) -> Iterator[Row]:
    def opened(stack: ExitStack, sleep_after: float) -> list[workstead.Workspace]:
        backends = [Container(isolation="gvisor", sleep_after=sleep_after), Container(sleep_after=sleep_after)]
        return [stack.enter_context(workstead.open(each.isolation, home=scratch, backends=[each])) for each in backends]

    with ExitStack() as stack:
        ours, theirs = (_action(ws, "true", 0) for ws in opened(stack, 0))
        yield compare(
            "Cold command, gVisor", ours, "namespaces", theirs, at_most=NO_TARGET, rounds=9, prepare=_let_it_go
        )
    with ExitStack() as stack:
        both = opened(stack, 600)
        for name, command, rounds, changes in WORK:
            ours, theirs = (_action(ws, command, changes) for ws in both)
            yield compare(f"{name}, gVisor", ours, "namespaces", theirs, at_most=NO_TARGET, rounds=rounds)


def _action(ws: workstead.Workspace, command: str, changes: int) -> Callable[[], None]:
    rounds = itertools.count()

    def act() -> None:
        result = ws.run(command.format(n=next(rounds)), timeout=600)
        check((result.exit_code, result.stderr, len(result.changes)), (0, "", changes))

    return act


def _let_it_go() -> None:
    time.sleep(0.2)
