"""Signals on their way from a run's owner to whichever backend has the run."""

import signal
import threading
from collections.abc import Callable

from workstead._runtime.result import Status

NOT_FATAL = {signal.SIGCHLD, signal.SIGCONT, signal.SIGURG, signal.SIGWINCH, signal.SIGSTOP, signal.SIGTSTP}


class Signals:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._handler: Callable[[int], object] | None = None
        self._waiting: list[int] = []
        self._sent: dict[int, Status] = {}
        self._to_survivors: Callable[[int], object] | None = None

    @property
    def killed(self) -> bool:
        return signal.SIGKILL in self._sent

    @property
    def ended_by(self) -> Status | None:
        """What the signals so far would make of a run that has no process to handle them."""
        return next((status for number, status in list(self._sent.items()) if number not in NOT_FATAL), None)

    def send(self, number: int, status: Status) -> None:
        with self._lock:
            self._sent.setdefault(number, status)
            if self._handler is None:
                self._waiting.append(number)
            else:
                self._handler(number)

    def handle_with(self, handler: Callable[[int], object] | None) -> None:
        """Once this returns, the handler before it is not running and will not be called again."""
        with self._lock:
            self._handler = handler
            while handler is not None and self._waiting:
                handler(self._waiting.pop(0))

    def leave_to(self, handler: Callable[[int], object]) -> None:
        """The command has exited, and `handler` signals the processes that it left running."""
        with self._lock:
            self._to_survivors = handler
            if self._sent.get(signal.SIGKILL) == "cancelled":  # it may have come just as the command exited
                handler(signal.SIGKILL)

    def send_to_survivors(self, number: int) -> bool:
        """False unless the command has exited and left processes running."""
        with self._lock:
            if self._to_survivors is not None:
                self._to_survivors(number)
            return self._to_survivors is not None

    def send_again(self) -> None:
        """For the next attempt at the same run, which has seen none of them."""
        with self._lock:
            self._handler, self._waiting = None, list(self._sent)

    def status(self, exit_code: int) -> Status:
        """A run that finished by itself, or handled the signal, has completed whatever was sent to it."""
        return self._sent.get(exit_code - 128, "completed")
