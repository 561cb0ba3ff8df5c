"""Shell commands written in Python."""

import errno
import io
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from workstead._errors import file_error
from workstead._fs.files import Files
from workstead._fs.ledger import OpenStep
from workstead._fs.paths import AnyPath
from workstead._fs.policed import PolicedView
from workstead.backends import _callbacks

Answer = str | bytes | int | None


@dataclass(frozen=True)
class Invocation:
    """What a custom command is called with.

    The command returns its output as text or bytes, or writes to `stdout` and `stderr` and returns an exit code.
    If it raises, the exception's message goes to `stderr` and the exit code is 1.
    """

    name: str
    args: list[str]
    stdin: bytes
    cwd: str
    env: dict[str, str]
    fs: Files  # part of the run's step; relative paths start at `cwd`
    stdout: io.BytesIO = field(default_factory=io.BytesIO)
    stderr: io.BytesIO = field(default_factory=io.BytesIO)


Command = Callable[[Invocation], Answer | Awaitable[Answer]]


def invoke(command: Command, call: Invocation) -> tuple[int, bytes, bytes]:
    exit_code = 0
    try:
        answer = _callbacks.call(command, call)
        if isinstance(answer, int):
            exit_code = answer & 0xFF
        elif answer is not None:
            call.stdout.write(answer.encode(errors="surrogateescape") if isinstance(answer, str) else answer)
    except SystemExit as stop:  # as argparse ends
        exit_code = stop.code & 0xFF if isinstance(stop.code, int) else int(stop.code is not None)
    except Exception as error:
        call.stderr.write(f"{call.name}: {error or type(error).__name__}\n".encode(errors="replace"))
        exit_code = 1
    return exit_code, call.stdout.getvalue(), call.stderr.getvalue()


class LentStep(OpenStep):
    """A `Door` into a run's step that can be shut, since a command may outlive a run that timed out."""

    def __init__(self, view: PolicedView) -> None:
        super().__init__(view)
        self._shut = False
        self._lock = threading.RLock()

    def shut(self) -> None:
        with self._lock:
            self._shut = True

    def reading(self) -> PolicedView:
        if self._shut:
            raise file_error(errno.ECANCELED, detail="the command's run has ended")
        return self._view

    @contextmanager
    def writing(self, op: str, target: AnyPath, chunks: object = None) -> Iterator[PolicedView]:
        with self._lock:
            yield self.reading()
