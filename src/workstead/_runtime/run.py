"""The caller's handle on a run."""

import signal as signals
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from workstead._errors import InvalidArgumentError
from workstead._runtime.input import Input
from workstead._runtime.output import Output
from workstead._runtime.result import OutputEvent, Result, Status
from workstead._runtime.signals import Signals
from workstead._runtime.terminal import Terminal


class Run:
    """A run that may still be going.

    run = ws.runtime.exec("make test")
    for stream, data in run:  # live, from the start
        print(stream, data)
    print(run.result().exit_code)
    """

    def __init__(self, id: str, input: Input, output: Output, terminal: Terminal | None = None) -> None:
        self.id = id
        self._terminal = terminal
        self._input = input
        self._output = output
        self._signals = Signals()
        self._outcome: Result | BaseException | None = None
        self._callers_error: Exception | None = None
        self._thread: threading.Thread | None = None
        input.on_error = output.on_error = self._abort
        self._lock = threading.Lock()
        self._when_done: list[Callable[[], object]] = []

    @property
    def done(self) -> bool:
        return self._outcome is not None

    def result(self, timeout: float | None = None) -> Result:
        """Wait for the run to end. After `timeout` seconds raise `TimeoutError`, and leave it running."""
        if not self._wait(timeout):
            raise TimeoutError(f"Run {self.id} is still going. Wait longer, or kill it.")
        if not isinstance(self._outcome, Result):
            raise self._outcome or AssertionError
        return self._outcome

    def kill(self, signal: int | str = signals.SIGKILL) -> None:
        """Send a signal, by number or name, to the run and what it started. A run that it ends is `cancelled`.

        After the command has exited, the signal goes to the processes that it left running.
        """
        try:
            name = signal.upper().removeprefix("SIG") if isinstance(signal, str) else None
            number = signals.Signals[f"SIG{name}"] if name else signals.Signals(int(signal))
        except (KeyError, TypeError, ValueError):
            raise InvalidArgumentError(f"{signal!r} is not a signal. Use a number, or a name like 'SIGTERM'.") from None
        if not self._signals.send_to_survivors(int(number)):
            self._stop(int(number), "cancelled")

    def write(self, data: bytes | str) -> None:
        """Add to the standard input of a run that was started with `stdin=workstead.PIPE`, or type on its terminal."""
        self._input.write(data)

    def close_stdin(self) -> None:
        """End its input. On a terminal, that is Ctrl-D."""
        self._input.close()

    def resize(self, rows: int, columns: int) -> None:
        """Change the size of the terminal of a run that was started with `pty=True`."""
        if self._terminal is None:
            raise InvalidArgumentError(f"Run {self.id} has no terminal to resize. Start it with pty=True.")
        self._terminal.resize(rows, columns)

    def __iter__(self) -> Iterator[OutputEvent]:
        return iter(self._output)

    def _abort(self, error: Exception) -> None:
        """The caller's own `stdin` or `on_output` failed. The run is cancelled, and `result` raises their error."""
        self._callers_error = self._callers_error or error
        self._stop(signals.SIGKILL, "cancelled")

    def _stop(self, number: int, status: Status) -> None:
        if not self.done:
            self._signals.send(number, status)
            if number == signals.SIGKILL:
                self._input.abandon()
                self._output.hurry()

    def _wait(self, timeout: float | None = None) -> bool:
        if not self.done:
            ended = threading.Event()
            self._call_when_done(ended.set)
            ended.wait(timeout)
        return self.done

    def _call_when_done(self, callback: Callable[[], object]) -> None:
        with self._lock:
            if not self.done:
                self._when_done.append(callback)
                return
        callback()

    @contextmanager
    def _ended_by_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._finish(error)
            raise

    def _finish(self, outcome: Result | BaseException) -> None:
        self._input.abandon()
        self._input.on_error = self._output.on_error = lambda error: None  # so that no cycle keeps the output alive
        with self._lock:
            self._outcome = outcome
        self._output.close()
        while self._when_done:
            self._when_done.pop()()
