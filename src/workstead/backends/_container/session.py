"""A container's lifetime: it starts for a command, lives while any process does, and goes a moment later."""

import os
import signal
import threading
import time
from collections.abc import Sequence

from workstead._fs.mirror import Mirror
from workstead._host.timers import Timer
from workstead._runtime.job import Job
from workstead.backends._container.bubblewrap import Walls
from workstead.backends._container.process import run_process
from workstead.backends._container.sandbox import Sandbox


class ContainerSession:
    def __init__(self, mirror: Mirror, read_only: bool, toolchains: Sequence[str], sleep_after: float) -> None:
        self._mirror = mirror
        self._walls = Walls(mirror.root, mirror.scratch, mirror.home, read_only, toolchains)
        self._sleep_after = sleep_after
        self._lock = threading.Lock()
        self._sandbox: Sandbox | None = None
        self._users = 0
        self._last_active = 0.0
        self._sleep: Timer | None = None

    def run(self, job: Job) -> int:
        sandbox = self._enter(job)
        if sandbox is None:
            return 128 + signal.SIGKILL
        try:
            job._use_directory(self._mirror, then=self._leave)
        except BaseException:
            self._leave()
            raise
        programs = [os.path.join(folder, "bin") for folder in self._walls.toolchains]
        return run_process(sandbox, job, job.env | {"PATH": ":".join([*programs, job.env["PATH"]])})

    def close(self) -> None:
        with self._lock:
            self._stop()

    def _enter(self, job: Job) -> Sandbox | None:
        """None if the run was killed while another process had the directory."""
        while not job._run._signals.killed:
            with self._lock:
                if self._sandbox and not (self._sandbox.alive and self._mirror.intact()):
                    self._stop()
                if self._sandbox or self._start():
                    self._users += 1
                    return self._sandbox
            time.sleep(0.02)
        return None

    def _leave(self) -> None:
        with self._lock:
            self._users -= 1
        self._plan_sleep()

    def _start(self) -> bool:
        sandbox = Sandbox(self._walls, self._plan_sleep)
        self._sandbox = sandbox
        try:
            if self._mirror.admit(sandbox):
                sandbox.start()
                return True
        except BaseException:
            self._stop()
            raise
        self._stop()
        return False

    def _stop(self) -> None:
        sandbox, self._sandbox = self._sandbox, None
        if sandbox is not None:
            sandbox.stop()
            self._mirror.dismiss(sandbox)
        if self._sleep is not None:
            self._sleep.cancel()

    def _plan_sleep(self) -> None:
        self._last_active = time.monotonic()
        earlier, self._sleep = self._sleep, Timer(self._sleep_after, self._sleep_if_idle)
        if earlier is not None:
            earlier.cancel()

    def _sleep_if_idle(self) -> None:
        with self._lock:
            rested = time.monotonic() - self._last_active >= self._sleep_after
            if rested and self._sandbox and not self._users and not self._sandbox.has_processes():
                self._stop()
