"""One thread for every deadline in the process, since a thread for each run costs more than a small command."""

import os
import threading
import time
from collections.abc import Callable


class Timer:
    """Calls `action` on a new thread after `delay` seconds, unless cancelled first."""

    def __init__(self, delay: float, action: Callable[[], object]) -> None:
        self.due = time.monotonic() + delay
        self.action = action
        _clock.add(self)

    def cancel(self) -> None:
        _clock.timers.discard(self)


class _Clock:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.timers: set[Timer] = set()
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._wakes_at = float("inf")
        self._started = False

    def add(self, timer: Timer) -> None:
        with self._lock:
            self.timers.add(timer)
            if not self._started:
                threading.Thread(target=self._tick, name="workstead-timers", daemon=True).start()
                self._started = True
            elif timer.due < self._wakes_at:
                self._changed.notify()

    def _tick(self) -> None:
        with self._changed:
            while True:
                now = time.monotonic()
                self._fire(now)
                # Waking now and then, even with nothing due, spares `add` from waking this thread for each run.
                self._wakes_at = min([now + 30, *(timer.due for timer in self.timers.copy())])
                self._changed.wait(self._wakes_at - now)

    def _fire(self, now: float) -> None:
        """A method of its own, so that no variable keeps the last timer's action alive."""
        for timer in [timer for timer in self.timers.copy() if timer.due <= now]:
            try:
                threading.Thread(target=timer.action, name="workstead-timer", daemon=True).start()
                self.timers.discard(timer)
            except RuntimeError:  # out of threads for now
                timer.due = now + 0.1


_clock = _Clock()
os.register_at_fork(after_in_child=_clock.reset)
