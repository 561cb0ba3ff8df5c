"""A cell's job as the container sees it: a command that takes the cell as input, and answers in frames."""

import json
import signal
from collections.abc import Callable
from contextlib import suppress

from workstead._host.timers import Timer
from workstead._runtime.job import Job
from workstead._runtime.result import Image, Stream
from workstead._runtime.signals import NOT_FATAL
from workstead.backends._kernel.inside import frames

GRACE_SECONDS = 2.0  # for a cell to obey the interrupt that stands for a kill
_MOST_NOTICES = 20
_NOTICE_BYTES = 2000
_PNG = b"\x89PNG\r\n\x1a\n"


class ClientJob(Job):
    """It shares the job's attributes, but for those in `__slots__`, so what the container sets on it reaches the job.

    The frames come from the agent's own process, so they are bounded and checked here.
    """

    __slots__ = (
        *("source", "cwd", "env", "_largest_file", "_job", "_unsent", "_reader", "_last_resort", "_to_repeat"),
        *("cells_before", "exit_code", "died_with", "complaint", "signals", "was_forced"),
    )

    def __init__(self, job: Job, command: str, cell: bytes) -> None:
        self.__dict__ = job.__dict__
        # The interpreter inherits these from the first client, so they are no one cell's.
        self.source, self.cwd, self.env, self._largest_file = command, "/workspace", dict(job._defaults), None
        self._job = job
        self._unsent = frames.pack(frames.CELL, cell)
        self._reader: frames.Reader | None = frames.Reader()
        # A signal sent as the cell's turn comes can miss the interpreter, and find the client deaf already.
        self._to_repeat: list[Callable[[], object]] = []
        self._last_resort: Timer | None = None
        self.cells_before: int | None = None  # set once the cell has started
        self.exit_code: int | None = None  # set once it has ended, and left the interpreter alive
        self.died_with: int | None = None
        self.complaint = ""  # what was said before any cell started
        self.signals: list[int] = []
        self.was_forced = False

    @property
    def is_killed(self) -> bool:
        return signal.SIGKILL in self.signals

    @property
    def has_input(self) -> bool:
        return True

    def read(self) -> bytes:
        cell, self._unsent = self._unsent, b""
        return cell or self._job.read()

    def write(self, stream: Stream, data: bytes) -> None:
        if stream == "stderr":
            self._complain(data)
        elif self._reader is not None:
            try:
                found = self._reader.feed(data)
            except ValueError:
                found, self._reader = [], None
            for kind, content in found:
                with suppress(ValueError, RecursionError):
                    self._take(kind, content)

    def on_signal(self, handler: Callable[[int], object] | None) -> None:
        self._job.on_signal(handler and (lambda number: self._forward(number, handler)))
        if handler is None and self._last_resort:
            self._last_resort.cancel()

    def _forward(self, number: int, send: Callable[[int], object]) -> None:
        def force() -> None:
            self.was_forced = True
            send(signal.SIGKILL)

        def pass_on(number: int) -> None:
            if self.cells_before is None:
                self._to_repeat.append(lambda: send(number))
            send(number)

        if number != signal.SIGKILL:
            pass_on(number)
        elif not self.is_killed:
            self._last_resort = Timer(GRACE_SECONDS, force)
            # SIGURG has the client kill whatever the cell started and the interrupt leaves alive.
            for gentler in (signal.SIGURG, signal.SIGCONT, signal.SIGINT):
                pass_on(gentler)
        if number not in NOT_FATAL:
            self.signals.append(number)

    def _take(self, kind: bytes, content: bytes) -> None:
        job = self._job
        if kind == frames.STARTED:
            self.cells_before, self.died_with = int(content), None
            while self._to_repeat:
                self._to_repeat.pop(0)()
        elif kind == frames.DIED:
            self.died_with = int(content)
        elif self.cells_before is None:
            self._complain(content)
        elif kind in (frames.STDOUT, frames.STDERR):
            job.write("stdout" if kind == frames.STDOUT else "stderr", content)
        elif kind == frames.ENDED:
            self.exit_code = int(content) & 0xFF
        elif kind == frames.VALUE and len(content) <= frames.VALUE_BYTES:
            job.value = json.loads(content, parse_constant=str)
        elif kind == frames.IMAGE and content.startswith(_PNG) and len(self.images) < frames.MOST_IMAGES:
            self.images.append(Image("image/png", content))
        elif kind == frames.NOTICE and len(job._notices) < _MOST_NOTICES:
            job.notice(content[:_NOTICE_BYTES].decode(errors="replace"))

    def _complain(self, data: bytes) -> None:
        self.complaint = f"{self.complaint} {data.decode(errors='replace').strip()}".strip()[-500:]
