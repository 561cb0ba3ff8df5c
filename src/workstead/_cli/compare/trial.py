"""Run each command three ways from the same files, and judge the answers by the container's."""

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Literal, NamedTuple

from workstead._cli.compare.lane import Lane
from workstead._errors import UnavailableError
from workstead._home.home import Home
from workstead._runtime.result import Result
from workstead._workspace.workspace import Workspace

Verdict = Literal["same", "order", "varies", "differs"]

WAYS = ("isolate", "container", "auto")
_LONGEST_PAUSE = 2.0
_KEPT_AFTER_A_CRASH = 3600
_FILES_NAMED = 20
_VISITS_FOLDERS = re.compile(r"\b(find|grep)\b")
# They record inode numbers and times, so they differ between any two runs.
_BOOKKEEPING = ("/.git/", "/__pycache__/")


class Answer(NamedTuple):
    backend: str
    exit_code: int
    seconds: float
    container_seconds: float
    verdict: Verdict
    differences: list[str]  # "exit code", "stdout", "stderr", and paths


class Trial(NamedTuple):
    command: str
    reason: str  # why `auto` would start it where it does
    answers: dict[str, Answer]


def trials(ws: Workspace, commands: Sequence[str], cwd: str | None, timeout: float | None) -> Iterator[Trial]:
    isolate, container = ws.runtime._planner._isolate, ws.runtime._planner._container
    if container is None:
        raise ws.runtime._no_container("A comparison")
    if isolate is None:
        raise UnavailableError(f"{ws.name} has no shell isolate to compare. Open it with Shell() among its backends.")
    # As an agent does while it thinks: the container goes to sleep, and its whole cost is counted.
    pause = min(getattr(container, "sleep_after", 0) + 0.1, _LONGEST_PAUSE)
    with ExitStack() as forks:
        backends = zip(WAYS, (isolate.id, container.id, "auto"), strict=True)
        lanes = {way: Lane(_fork(ws, forks), backend) for way, backend in backends}
        for lane in lanes.values():  # starts the workers and writes the directory, which happens once in a workspace
            lane.ws.run("true", backend=container.id if lane.backend == "auto" else lane.backend)
        time.sleep(pause)
        for command in commands:
            yield _trial(lanes, command, cwd, timeout, pause)


def _fork(ws: Workspace, forks: ExitStack) -> Workspace:
    name = f"{ws._name.project}/compare-{os.urandom(6).hex()}"
    fork = ws.fork(name)
    forks.callback(Home(ws._layout.path).delete, name)
    forks.enter_context(fork)._ledger.store.set_setting("ttl", _KEPT_AFTER_A_CRASH)
    return fork


def _trial(lanes: dict[str, Lane], command: str, cwd: str | None, timeout: float | None, pause: float) -> Trial:
    reason, leader = lanes["auto"].ws.runtime.route(command).reason, lanes["container"]
    env = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), f"{int(time.time())} +0000")  # for equal hashes
    used = {way: lane.ws.usage().container_seconds for way, lane in lanes.items()}
    results = {way: lane.run(command, cwd=cwd, env=env, timeout=timeout) for way, lane in lanes.items()}
    time.sleep(pause)
    used = {way: lane.ws.usage().container_seconds - used[way] for way, lane in lanes.items()}
    answers = {}
    for way, lane in lanes.items():
        result = results[way]
        verdict, differences = _judge(command, lane, result, leader, results["container"])
        answers[way] = Answer(result.backend, result.exit_code, result.duration, used[way], verdict, differences)
        if lane is not leader:
            lane.follow(leader, lane.touched | leader.touched)
    return Trial(command, reason, answers)


def _judge(command: str, lane: Lane, result: Result, leader: Lane, expected: Result) -> tuple[Verdict, list[str]]:
    if lane is leader:
        return "same", []
    fields = {"exit code": "exit_code", "stdout": "stdout_bytes", "stderr": "stderr_bytes"}
    differences = [name for name, field in fields.items() if getattr(result, field) != getattr(expected, field)]
    paths = (path for path in sorted(lane.touched | leader.touched) if not any(x in f"{path}/" for x in _BOOKKEEPING))
    differences += [path for path in paths if lane.entry(path) != leader.entry(path)][:_FILES_NAMED]
    if not differences:
        return "same", []
    if result.backend == expected.backend:  # real Linux has disagreed with itself
        return "varies", differences
    lines = [sorted(each.stdout_bytes.splitlines(keepends=True)) for each in (result, expected)]
    only_order = differences == ["stdout"] and lines[0] == lines[1] and _VISITS_FOLDERS.search(command)
    return "order" if only_order else "differs", differences
