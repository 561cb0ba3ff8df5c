"""Run each command three ways from the same files, and judge the answers by the container's."""

import os
import time
from collections.abc import Generator, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from workstead._cli.compare.lane import Lane
from workstead._cli.compare.verdict import Verdict, verdict_on
from workstead._errors import InvalidArgumentError, UnavailableError
from workstead._fs.paths import to_text
from workstead._home.home import Home
from workstead._runtime.result import Result
from workstead._workspace.workspace import Workspace

WAYS = ("isolate", "container", "auto")
_LONGEST_PAUSE = 2.0
_KEPT_AFTER_A_CRASH = 3600
_FILES_NAMED = 20
# They record inode numbers and times, so they differ between any two runs.
_BOOKKEEPING = (b"/.git/", b"/__pycache__/")


class Answer(NamedTuple):
    backend: str
    status: str
    exit_code: int
    seconds: float
    container_seconds: float
    verdict: Verdict
    differences: list[str]  # "status", "exit code", "stdout", "stderr", and paths


class Trial(NamedTuple):
    command: str
    reason: str  # why `auto` would start it where it does
    background: bool  # processes were running before it began, or after it ended
    answers: dict[str, Answer]


def trials(ws: Workspace, commands: Sequence[str], cwd: str | None, timeout: float | None) -> Generator[Trial]:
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
        for lane in lanes.values():
            lane.take_changes()
        for command in commands:
            _require_folder(lanes["container"].ws, cwd)
            yield _trial(lanes, command, cwd, timeout, pause)


def _fork(ws: Workspace, forks: ExitStack) -> Workspace:
    name = f"{ws._name.project}/compare-{os.urandom(6).hex()}"
    fork = ws.fork(name)
    forks.callback(Home(ws._layout.path).delete, name)
    forks.enter_context(fork)._ledger.store.set_setting("ttl", _KEPT_AFTER_A_CRASH)
    return fork


def _require_folder(ws: Workspace, cwd: str | None) -> None:
    if cwd is not None and not (ws.fs.exists(cwd) and ws.fs.stat(cwd).is_dir):
        raise InvalidArgumentError(f"--cwd {cwd} is not a folder, or a command has removed it. Name one that stays.")


def _trial(lanes: dict[str, Lane], command: str, cwd: str | None, timeout: float | None, pause: float) -> Trial:
    reason, leader = lanes["auto"].ws.runtime.route(command).reason, lanes["container"]
    env = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), f"{int(time.time())} +0000")  # for equal hashes
    in_company = any(lane.has_processes for lane in lanes.values())
    used = {way: lane.ws.usage().container_seconds for way, lane in lanes.items()}
    results = {
        way: lane.ws.run(command, backend=lane.backend, cwd=cwd, env=env, timeout=timeout)
        for way, lane in lanes.items()
    }
    time.sleep(pause)
    used = {way: lane.ws.usage().container_seconds - used[way] for way, lane in lanes.items()}
    in_company = in_company or any(lane.has_processes for lane in lanes.values())
    changed = {way: lane.take_changes() for way, lane in lanes.items()}
    answers = {}
    for way, lane in lanes.items():
        result, expected, paths = results[way], results["container"], changed[way] | changed["container"]
        differences = [] if lane is leader else _differences(result, expected, lane.differences(leader, paths))
        verdict = verdict_on(command, result, expected, differences, in_company)
        ending = (result.backend, result.status, result.exit_code)
        answers[way] = Answer(*ending, result.duration, used[way], verdict, differences)
        if lane is not leader:
            lane.follow(leader, paths)
            if not in_company:  # or a background process's write might be dropped with the copies
                lane.take_changes()
    return Trial(command, reason, in_company, answers)


def _differences(result: Result, expected: Result, paths: list[bytes]) -> list[str]:
    fields = {"status": "status", "exit code": "exit_code", "stdout": "stdout_bytes", "stderr": "stderr_bytes"}
    files = [to_text(path) for path in paths if not any(folder in path + b"/" for folder in _BOOKKEEPING)]
    unequal = [name for name, field in fields.items() if getattr(result, field) != getattr(expected, field)]
    return unequal + files[:_FILES_NAMED]
