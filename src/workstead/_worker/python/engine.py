"""Monty's process, which is this worker's child and ends when it does."""

import os
import subprocess
import sys
import time
from contextlib import ExitStack
from typing import Any

from pydantic_monty import Monty, MontyError, MontySession

from workstead._worker.host import Host
from workstead._worker.python import limits
from workstead._worker.python.limits import UnsupportedError
from workstead._worker.python.script import Script
from workstead._worker.python.state import State, UnusableError

# Monty would compute on after its parent was killed. This waits for that, then ends the worker's process group.
_FOLLOWER = 'read nothing; kill -s KILL -- "-$0"'


class PythonEngine:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._monty: Monty | None = None
        self._follower: subprocess.Popen[bytes] | None = None

    def prepare(self) -> None:
        """Nothing is worth doing ahead, since each run starts from its own workspace's variables."""

    def run(
        self,
        program: str,
        source: str,
        cwd: str,
        env: dict[str, str],
        args: Any,
        functions: list[str],
        stored: bytes | None,
        keeps: bool,
    ) -> tuple[Any, ...]:
        with ExitStack() as stack:
            try:
                session, state = self._restored(stack, program, stored)
            except (OSError, RuntimeError, MontyError) as error:
                return "unavailable", type(error).__name__
            pid = session.worker_pid
            cpu_before = _cpu_seconds(pid)
            stack.callback(lambda: self._host.tell("cpu", max(0.0, _cpu_seconds(pid) - cpu_before)))
            try:
                script = Script(self._host, session, state, cwd, env, args, functions)
                exit_code, value = script.run(source)
                return "ended", exit_code, value, self._packed(session, state) if keeps else None
            except UnsupportedError as why:
                return "unsupported", str(why)
            except MemoryError:
                return "unsupported", limits.OUT_OF_MEMORY

    def _restored(self, stack: ExitStack, program: str, stored: bytes | None) -> tuple[MontySession, State]:
        if stored is not None:
            try:
                state, dump = State.unpacked(stored)
                with ExitStack() as attempt:
                    session = attempt.enter_context(self._session(program))
                    session.load_session(dump)
                    stack.push(attempt.pop_all())
                return session, state
            except (UnusableError, MontyError) as error:
                why = error if isinstance(error, UnusableError) else "the engine could not load them"
                self._host.tell("notice", f"The variables of earlier runs were dropped: {why}. Define them again.")
        return stack.enter_context(self._session(program)), State()

    def _session(self, program: str) -> MontySession:
        if self._follower is None:
            self._follower = subprocess.Popen(["/bin/sh", "-c", _FOLLOWER, str(os.getpid())], stdin=subprocess.PIPE)
        if self._monty is None:
            self._monty = Monty(binary_path=program, max_processes=1).__enter__()
        return self._monty.checkout(
            limits={"max_memory": limits.MEMORY, "max_suspensions": sys.maxsize},
            assert_message_annotations=False,
            # Time is limited by killing this worker, which is also where a sleep waits.
            os_policy={"sleep_system_max": float("inf"), "process_time": "elapsed"},
        )

    def _packed(self, session: MontySession, state: State) -> bytes | None:
        try:
            if len(packed := state.packed(session.dump())) <= limits.VARIABLES:
                return packed
        except (MontyError, MemoryError, RuntimeError):
            pass
        self._host.tell(
            "notice",
            f"This run's variables were dropped, because they pass the limit of {limits.VARIABLES >> 20} MiB. "
            "Those of earlier runs stand. Keep large data in files, or start afresh with a first line of %reset.",
        )
        return None


def _cpu_seconds(pid: int | None) -> float:
    """Of another process, by the clock that Linux numbers after it. 0 where there is none."""
    try:
        return time.clock_gettime(~pid << 3 | 2) if pid and sys.platform == "linux" else 0.0
    except OSError:
        return 0.0
