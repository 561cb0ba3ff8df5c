"""The worker processes in which isolates run, shared by every workspace in this process.

An engine can exhaust or abort the process it runs in, or outrun its own timeout. A worker can simply be killed.
"""

import atexit
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

from workstead._errors import UnavailableError
from workstead._host.timers import Timer
from workstead._worker.channel import Channel

WORKER_MEMORY = 512 << 20
MOST_WORKERS = max(16, 4 * (os.cpu_count() or 1))  # for one project
_PROJECTS_AT_FULL_STRETCH = 4
IDLE_SECONDS = 30.0

# The engines would start a thread for each core, and their stacks count towards the limit on memory.
_THREAD_LIMITS = {"TOKIO_WORKER_THREADS": "2", "RAYON_NUM_THREADS": "4"}

# An empty stand-in for the package spares the worker from importing all that the host needs.
_BOOTSTRAP = """
import sys
package = sys.modules["workstead"] = type(sys)("workstead")
package.__path__ = [sys.argv[5]]
sys.path[:] = sys.argv[6:]
from workstead._worker.main import serve
serve(*map(int, sys.argv[1:5]))
"""


class Worker:
    def __init__(self) -> None:
        (their_in, our_out), (our_in, their_out), (their_lifeline, self._lifeline) = os.pipe(), os.pipe(), os.pipe()
        self.channel = Channel(our_in, our_out)
        self.idle_since = 0.0
        self.killed = False
        self.project: str | None = None  # whose job it has
        theirs = (their_in, their_out, their_lifeline)
        arguments = [*theirs, WORKER_MEMORY, Path(__file__).parents[1], *(os.path.abspath(p) for p in sys.path if p)]
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _BOOTSTRAP, *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=theirs,
                cwd="/",
                env=_THREAD_LIMITS | {k: v for k, v in os.environ.items() if k == "LD_LIBRARY_PATH"},
                start_new_session=True,  # Ctrl-C in the host's terminal is for the host to act on
            )
        except OSError as error:
            self.disconnect()
            raise UnavailableError(f"An isolate's worker could not start: {error.strerror}.") from None
        finally:
            for fd in theirs:
                os.close(fd)

    def kill(self) -> None:
        self.killed = True
        self.process.kill()

    def end(self) -> int:
        """Kill and reap it. Returns how it had ended, if it had."""
        self.kill()
        self.disconnect()
        return self.process.wait()

    def disconnect(self) -> None:
        lifeline, self._lifeline = self._lifeline, -1
        if lifeline != -1:
            self.channel.close()
            os.close(lifeline)


class Pool:
    """Grows with demand, and shrinks to nothing when idle. One project's runs queue before they can take it all."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._idle: list[Worker] = []
        self._workers: set[Worker] = set()
        self._retiring: Timer | None = None

    def take(self, project: str, give_up: Callable[[], bool]) -> Worker | None:
        """A worker for one job, or None if `give_up` came true while all were busy."""
        with self._changed:
            while not give_up():
                has_its_share = sum(each.project == project for each in self._workers) >= MOST_WORKERS
                if not has_its_share and (worker := self._free_worker()):
                    worker.project = project
                    return worker
                self._changed.wait(0.05)
        return None

    def _free_worker(self) -> Worker | None:
        while self._idle:
            if (worker := self._idle.pop()).process.poll() is None:
                return worker
            self.discard(worker)
        if len(self._workers) >= _PROJECTS_AT_FULL_STRETCH * MOST_WORKERS:
            return None
        self._workers.add(worker := Worker())
        return worker

    def give_back(self, worker: Worker) -> None:
        with self._changed:
            worker.idle_since, worker.project = time.monotonic(), None
            self._idle.append(worker)
            self._retiring = self._retiring or Timer(IDLE_SECONDS, self.retire)
            self._changed.notify()

    def discard(self, worker: Worker) -> int:
        ended = worker.end()
        with self._changed:
            self._workers.discard(worker)
            self._changed.notify()
        return ended

    def retire(self, idle_seconds: float | None = None) -> None:
        """End the workers that have been idle that long."""
        with self._changed:
            cutoff = time.monotonic() - (IDLE_SECONDS if idle_seconds is None else idle_seconds)
            while self._idle and self._idle[0].idle_since <= cutoff:
                self.discard(self._idle.pop(0))
            self._retiring = Timer(self._idle[0].idle_since - cutoff, self.retire) if self._idle else None

    def forget_inherited(self) -> None:
        for worker in self._workers:
            worker.process.returncode = 0  # the parent's to wait for
            if worker in self._idle:
                worker.disconnect()
        self._changed, self._idle, self._workers, self._retiring = threading.Condition(), [], set(), None


pool = Pool()
os.register_at_fork(after_in_child=pool.forget_inherited)
atexit.register(pool.retire, 0)
