"""A sandbox's commands, by the numbers that E2B's calls know them by."""

import secrets
import time
from typing import Any, NamedTuple

from workstead._runtime.run import Run
from workstead._server.e2b.failures import E2bError

# Past Linux's highest, so that `kill PID` in a command fails, and never reaches some other process.
_FIRST_PID, _PIDS = 10_000_000, 2_000_000_000
_STARTING_SECONDS = 30


class Process(NamedTuple):
    pid: int
    run: Run
    config: dict[str, Any]
    tag: str | None
    began: float

    @property
    def has_terminal(self) -> bool:
        return self.run._terminal is not None


class Processes:
    def __init__(self) -> None:
        self._by_pid: dict[int, Process] = {}
        self._held: list[Run] = []

    def add(self, run: Run, config: dict[str, Any], tag: str | None) -> Process:
        """Its number is random, so that one from before a restart finds nothing."""
        process = Process(_FIRST_PID + secrets.randbelow(_PIDS), run, config, tag, time.monotonic())
        self._by_pid[process.pid] = process
        run._call_when_done(lambda: self._by_pid.pop(process.pid, None))
        return process

    def live(self) -> list[Process]:
        return [each for each in list(self._by_pid.values()) if not each.run.done]

    def find(self, pid: int | None, tag: str | None) -> Process:
        for each in self.live():
            if each.pid == pid or (tag is not None and each.tag == tag):
                return each
        raise E2bError(404, f"No process with {f'pid {pid}' if tag is None else f'tag {tag!r:.80}'} is running.")

    def starting(self) -> list[Run]:
        """Those that may not have reached the container yet."""
        young = (each.run for each in self.live() if time.monotonic() - each.began < _STARTING_SECONDS)
        return [run for run in young if not run._output.has_begun]

    def hold(self, starting: list[Run]) -> None:
        """A signal to a run waits for its process. It comes in no order, so a shell would see its job stop."""
        self._held = starting
        for run in starting:
            run.kill("SIGSTOP")

    def release(self) -> None:
        held, self._held = self._held, []
        for run in held:
            run.kill("SIGCONT")
