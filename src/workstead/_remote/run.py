"""The handle on a run that is going on a server."""

import signal as signals
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from typing import Any, cast

from workstead._errors import ClosedError, Error, InvalidArgumentError, UnavailableError
from workstead._remote.connection import UnreachedError
from workstead._remote.link import SILENCE_SECONDS, Event, Link, segment
from workstead._runtime.input import _BUFFER_BYTES, Input, _as_bytes
from workstead._runtime.output import Output, omission
from workstead._runtime.result import OutputEvent, Result, Status
from workstead._runtime.run import Run
from workstead._runtime.terminal import Terminal
from workstead._wire.values import decode

PIECE = 1 << 18  # of input, in one request

_POLL_SECONDS = 20


class RemoteRun(Run):
    """A thread waits for its end, so that `done` and `result` work as they do locally."""

    def __init__(self, link: Link, id: str) -> None:
        super().__init__(id, Input(None), Output(None))
        self._link = link
        self._path = f"/runs/{segment(id)}"
        self._writing = threading.Lock()  # keeps the pieces of one write together
        self._is_fed = False
        self._awaits_feed = False
        self._is_relayed = False  # then it has not ended until `on_output` has had everything
        self._settling = threading.Lock()

    def write(self, data: bytes | str) -> None:
        try:
            content = _as_bytes(data)
        except TypeError:
            raise InvalidArgumentError(f"A run's input is bytes or text, not {type(data).__name__}.") from None
        if self._is_fed:
            raise ClosedError("This run's input is closed. To write to a run, start it with stdin=workstead.PIPE.")
        self._send_input(content)

    def close_stdin(self) -> None:
        if not self._is_fed:
            self._end_input()

    def resize(self, rows: int, columns: int) -> None:
        Terminal(rows, columns)  # for its checks
        self._link.ask("POST", f"{self._path}/resize", {"rows": rows, "columns": columns}, repeatable=True)

    def __iter__(self) -> Iterator[OutputEvent]:
        return self._output_in(self._link.events(f"{self._path}/events"))

    def _stop(self, number: int, status: Status) -> None:
        """Even after `close`, which leaves runs going."""
        is_final = number == signals.SIGKILL  # any other may mean more if it comes twice
        self._link.ask("POST", f"{self._path}/kill", {"signal": int(number)}, repeatable=is_final, even_if_closed=True)

    def _abort(self, error: Exception) -> None:
        with suppress(Error):  # their own error is the one to tell them
            super()._abort(error)

    def _take(self, answer: dict[str, Any]) -> None:
        """The server's word on it: its result, or that it is still going."""
        if answer["status"] == "running":
            self._watch(self._poll)
        else:
            self._finish(decode(Result, answer))

    def _relay(self, events: Generator[Event | None, None, None], on_output: Callable[[OutputEvent], object]) -> None:
        def relay() -> None:
            for event in self._output_in(events):
                if self._callers_error is None:
                    try:
                        on_output(event)
                    except BaseException as error:  # even SystemExit, which is for the thread that waits
                        self._abort(cast(Exception, error))

        self._is_relayed = True
        self._watch(relay)

    def _feed(self, given: Input) -> None:
        """What the server can hold at once is sent now, so that the run no longer depends on this process."""

        def feed() -> None:
            try:
                while (piece := given.read()) and not self.done:
                    self._send_input(piece)
                if self._callers_error is None and not self.done:
                    self._end_input()
            except ClosedError:  # it has ended without reading it all, or `_disconnect` ends it
                return
            except Exception as error:  # what it has read must not pass for the whole
                self._abort(error)
            self._awaits_feed = False

        self._is_fed, self._awaits_feed, given.on_error = True, True, self._abort
        if given._file is None and sum(map(len, given._pieces)) <= _BUFFER_BYTES:
            feed()
        else:
            threading.Thread(target=feed, name=f"workstead-input-{self.id}", daemon=True).start()

    def _send_input(self, data: bytes) -> None:
        with self._writing:
            for start in range(0, len(data) or 1, PIECE):
                self._link.tell("POST", f"{self._path}/stdin", data[start : start + PIECE])

    def _end_input(self) -> None:
        self._link.tell("POST", f"{self._path}/stdin", query={"close": "true"}, repeatable=True)

    def _output_in(self, events: Generator[Event | None, None, None]) -> Iterator[OutputEvent]:
        reached, missed = {"stdout": 0, "stderr": 0}, 0
        with closing(events):
            for event in events:
                if event and event.kind == "output":
                    data = event.data["text"].encode() if "text" in event.data else decode(bytes, event.data["base64"])
                    stream, before = event.data["stream"], reached
                    reached = dict(zip(reached, map(int, str(event.id).split("-")), strict=True))
                    if data == omission(passed := reached[stream] - before[stream]):
                        missed += passed
                    yield OutputEvent(stream, data)
                elif event and event.kind == "result":
                    if not self._is_relayed:
                        self._finish(decode(Result, event.data))
                    elif self._thread is threading.current_thread():
                        result = decode(Result, event.data)
                        self._finish(_incomplete(result, missed) if missed else result)
                    return

    def _poll(self) -> None:
        while not self.done:
            answer = self._link.ask("GET", self._path, query={"wait": _POLL_SECONDS}, silence=SILENCE_SECONDS)
            if answer["status"] != "running":
                self._finish(decode(Result, answer))

    def _watch(self, until_it_ends: Callable[[], None]) -> None:
        def watch() -> None:
            try:
                until_it_ends()
            except BaseException as error:
                self._lose(error)

        self._link.when_closed.add(self._disconnect)
        self._thread = threading.Thread(target=watch, name=f"workstead-run-{self.id}", daemon=True)
        self._thread.start()

    def _disconnect(self) -> None:
        if self._awaits_feed:  # it would wait for the rest until its timeout
            self._abort(
                ClosedError(f"{self._link.called} was closed before all of stdin was sent, so the run was killed.")
            )
        self._lose(ClosedError(f"{self._link.called} was closed."))

    def _lose(self, error: BaseException) -> None:
        if isinstance(error, UnreachedError) or (isinstance(error, ClosedError) and self._link.closed):
            error = type(error)(f"{error} Run {self.id} may still be going: runtime.get() finds it by that id.")
        self._finish(error)

    def _finish(self, outcome: Result | BaseException) -> None:
        if self._settling.acquire(blocking=False):
            self._link.when_closed.discard(self._disconnect)
            super()._finish(self._callers_error or outcome)
        self._wait()


def _incomplete(result: Result, missed: int) -> UnavailableError:
    """Locally `on_output` gets every byte, so its caller may be saving them."""
    return UnavailableError(
        f"The output lacks {missed:,} bytes, because the connection dropped or its reader stalled. Run {result.id} "
        f"itself ended with exit code {result.exit_code}. Send output of this size to a file, and read that."
    )
