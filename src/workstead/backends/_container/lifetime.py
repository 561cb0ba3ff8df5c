"""A container's lifetime: it starts for a command, lives while any process does, and goes a moment later."""

import threading
import time
from typing import NamedTuple

from workstead._errors import Error
from workstead._fs.mirror import Mirror
from workstead._host.timers import Timer
from workstead._runtime.records import StepRecord
from workstead.backends._container.bubblewrap import Walls
from workstead.backends._container.sandbox import Sandbox


class Settings(NamedTuple):
    """Runs with equal settings share a container, whichever process they come from."""

    id: str
    read_only: bool
    toolchains: tuple[str, ...]
    sleep_after: float


class Lifetime:
    def __init__(self, mirror: Mirror, settings: Settings) -> None:
        self._mirror = mirror
        self._settings = settings
        self._lock = threading.Lock()
        self._sandbox: Sandbox | None = None
        self._users = 0
        self._last_active = 0.0
        self._sleep: Timer | None = None

    @property
    def is_up(self) -> bool:
        return self._sandbox is not None and self._sandbox.takes_runs() and self._mirror.intact()

    def enter(self, started: StepRecord) -> Sandbox | None:
        """Begin a run, which must then be ended with the mirror, and `leave`. None if another process is the owner."""
        with self._lock:
            if not self.is_up:
                self._stop()
                self._start()
            if (sandbox := self._sandbox) is None:
                return None
            self._users += 1
        try:
            self._mirror.begin(started)
        except BaseException:
            self.leave()
            raise
        return sandbox

    def leave(self) -> None:
        with self._lock:
            self._users -= 1
        self._plan_sleep()

    def close(self) -> None:
        with self._lock:
            self._stop()

    def _start(self) -> None:
        mirror = self._mirror
        walls = Walls(
            mirror.root,
            mirror.ledger.scratch.directory,
            mirror.home,
            self._settings.read_only,
            self._settings.toolchains,
            {point: mounted.directory for point, mounted in mirror.ledger.mounts.items()},
        )
        sandbox = self._sandbox = Sandbox(walls, self._plan_sleep)
        try:
            if mirror.admit(sandbox):
                sandbox.start(mirror.tenancy.ownership.fileno())
                return
        except BaseException:
            self._stop()
            raise
        self._stop()

    def _stop(self) -> None:
        sandbox, self._sandbox = self._sandbox, None
        try:
            if sandbox is not None:
                sandbox.stop()
                self._mirror.dismiss(sandbox)
        finally:
            if self._sleep is not None:
                self._sleep.cancel()

    def _plan_sleep(self) -> None:
        self._mirror.tenancy.publish()
        self._last_active = time.monotonic()
        earlier, self._sleep = self._sleep, Timer(self._settings.sleep_after, self._sleep_if_idle)
        if earlier is not None:
            earlier.cancel()

    def _sleep_if_idle(self) -> None:
        with self._lock:
            rested = time.monotonic() - self._last_active >= self._settings.sleep_after
            if rested and self._sandbox and not self._users and not self._sandbox.has_processes():
                try:
                    self._stop()
                except (OSError, Error) as error:
                    import logging

                    logging.getLogger("workstead").error("What background processes wrote was not saved: %s", error)
