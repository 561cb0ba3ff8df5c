"""One job's line to a worker: taken on first use, and killed when the job is."""

from collections.abc import Callable
from typing import Any

from workstead._runtime.job import BackendDiedError, Job
from workstead._runtime.signals import NOT_FATAL
from workstead.backends._pool import WORKER_MEMORY, Worker, pool

# From a call's kind and details to an errno, or 0, and the answer. None if the worker is not waiting for one.
Answering = Callable[[str, list[Any]], tuple[int, Any] | None]


class StoppedError(BaseException):
    """The run was killed or timed out. Not an `Exception`, so that no library's handler swallows it."""


class Line:
    def __init__(self, job: Job) -> None:
        self.signal = 0
        self.on_stop: Callable[[], None] = lambda: None
        self._job = job
        self._worker: Worker | None = None
        self._is_idle = True
        job._view.check_alive = self.check_alive
        job.on_signal(self._on_signal)

    def close(self) -> None:
        self._job.on_signal(None)
        if (worker := self._worker) is not None:
            if self._is_idle and not worker.killed:
                pool.give_back(worker)
            else:
                pool.discard(worker)

    def check_alive(self) -> None:
        if self.signal:
            raise StoppedError

    def ask(self, engine: str, request: tuple[Any, ...], answering: Answering) -> list[Any]:
        """Have an engine run something, answering its calls meanwhile. Raises `StoppedError` or `BackendDiedError`."""
        worker = self._worker = self._worker or pool.take(self._job._project, give_up=lambda: bool(self.signal))
        self.check_alive()
        assert worker is not None
        self._is_idle = False
        try:
            worker.channel.send(engine, *request)
            while True:
                kind, *details = worker.channel.receive()
                if kind == "done":
                    self._is_idle = True
                    self._job._view.warden.authority.recorder.count("cpu_seconds", details[0])
                    return details[1:]
                if (answer := answering(kind, details)) is not None:
                    self.check_alive()  # a wait that the signal cut short has no answer that the script may go on with
                    worker.channel.send(*answer)
        except (EOFError, BrokenPipeError):
            self._worker = None
            death = pool.discard(worker)
        self.check_alive()
        raise BackendDiedError(
            f"its worker died with code {death}, as it does on passing {WORKER_MEMORY >> 20} MiB of memory"
        )

    def _on_signal(self, number: int) -> None:
        if number not in NOT_FATAL and not self.signal:
            self.signal = number
            self.on_stop()
            if (worker := self._worker) is not None:
                worker.kill()
