"""The host's half of a script that the engine runs whole: its output, its input, and the commands in Python."""

import itertools
import queue
import re
import socket
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from workstead._errors import GitError
from workstead._fs.files import Files
from workstead._runtime.job import Job
from workstead._runtime.result import Stream
from workstead.backends._line import StoppedError
from workstead.backends._shell.commands import Command, Invocation, LentStep, invoke
from workstead.backends._shell.conversation import Conversation
from workstead.backends._shell.programs import PROGRAMS, run_program
from workstead.backends._shell.programs.call import ProgramCall, UncoveredError, WayOut

_NOT_FOUND = re.compile(rb"(?m)^\S+: line \d+: ([\w.+-]{1,40}): command not found")


class LiveRun:
    def __init__(self, job: Job, conversation: Conversation, commands: Mapping[str, Command]) -> None:
        self._job = job
        self._conversation = conversation
        self._commands = commands
        self._woken: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._input: queue.Queue[bytes] | None = None
        self._ended = False
        self._tickets = itertools.count()
        self._awaiting_input: dict[int, _Program] = {}
        self._missing: dict[str, None] = {}
        conversation.on_stop = lambda: self._woken.put(None)

    def run(self) -> int:
        handlers: dict[str, Any] = {
            "output": self._output,
            "input": self._next_input,
            "command": self._command,
            "program": self._program,
            "program input": lambda ticket, data: self._advance(self._awaiting_input.pop(ticket), data),
        }
        programs = [name for name, entry in PROGRAMS.items() if entry.live]
        try:
            exit_code = self._conversation.run_live(list(self._commands), programs, handlers)
        finally:
            self._ended = True
            for program in self._awaiting_input.values():
                program.abandon()
        if self._missing or exit_code == 127:  # its complaint may have been sent elsewhere
            lacks = f"has no {', '.join(self._missing)}" if self._missing else "seems to lack a program that this runs"
            self._job.notice(f"The shell isolate {lacks}. The container backend would have it, if the host does.")
        return exit_code

    def _output(self, stream: Stream, data: bytes) -> None:
        if b": command not found" in data and len(self._missing) < 5:
            names = [name.decode() for name in _NOT_FOUND.findall(data)[:5]]
            self._missing.update((name, None) for name in names if stream == "stderr" or "2>&1" in self._job.source)
        self._job.write(stream, data)

    def _next_input(self) -> bytes | None:
        """None if nothing has come yet. Waiting here would leave the script's other calls unanswered."""
        if self._input is None:
            self._input = queue.Queue(maxsize=1)
            threading.Thread(target=self._fetch_input, args=(self._input,), daemon=True).start()
        try:
            return self._input.get(timeout=0.002)
        except queue.Empty:
            return None

    def _fetch_input(self, pieces: "queue.Queue[bytes]") -> None:
        piece = None
        while not self._ended:
            piece = self._job.read() if piece is None else piece
            with suppress(queue.Full):
                pieces.put(piece, timeout=0.1)
                if not piece:
                    return
                piece = None

    def _command(self, name: str, args: list[str], stdin: bytes, cwd: str, env: dict[str, str]) -> Any:
        """On a thread of its own, so that a command which hangs cannot keep the run past its timeout."""
        self._job._escape("it uses a custom command")
        step = LentStep(self._job._view.starting_at(cwd))
        call = Invocation(name, args, stdin, cwd, env, Files(step))

        def work() -> None:
            with suppress(StoppedError):
                self._woken.put(invoke(self._commands[name], call))

        threading.Thread(target=work, daemon=True).start()
        try:
            return self._woken.get()
        finally:
            step.shut()

    def _program(self, name: str, args: list[str], cwd: str, env: dict[str, str]) -> tuple[Any, ...]:
        job, conversation = self._job, self._conversation
        view = job._view.starting_at(cwd)
        call = ProgramCall(name, args, view, cwd, env, False, bytes, job.notice, conversation.check_alive)
        way_out = WayOut(self._connect, job._largest_file and job._largest_file - 1, self._before_changing_an_artifact)
        return self._advance(_Program(call._replace(way_out=way_out)), None)

    def _connect(self, seconds: float | None) -> socket.socket:
        self._job._escape("it uses the network")
        return self._job._passage.connect(seconds)

    def _before_changing_an_artifact(self) -> None:
        """The script's text is the witness, since a complaint may be late, or sent elsewhere."""
        from workstead._runtime.router.artifacts import missing_program

        if missing := missing_program(self._job.source, self._commands):
            raise GitError(
                f"no artifact was changed, since the shell isolate has no {missing}, so that part of the script "
                "cannot run. Run it in the container, and this by itself"
            )
        self._job._escape("it changes an artifact")

    def _advance(self, program: "_Program", data: bytes | None) -> tuple[Any, ...]:
        outcome = program.advance(data)
        if outcome is None:
            self._awaiting_input[ticket := next(self._tickets)] = program
            return "input", ticket
        if isinstance(outcome, UncoveredError):
            return "engine", outcome.arguments, outcome.reads_input
        if isinstance(outcome, BaseException):
            raise outcome
        return "answer", *outcome


class _Program:
    """A program of ours on a thread, so that it can wait for its input while the commands that make that input run.

    The thread and the conversation take turns, so the files are never used by both.
    """

    def __init__(self, call: ProgramCall) -> None:
        self._inputs: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._outcomes: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, args=(call._replace(read_input=self._read),), daemon=True)

    def advance(self, data: bytes | None) -> Any:
        """Start it, or hand it its input. Returns its answer, what it raised, or None if it wants its input."""
        if data is None:
            self._thread.start()
        else:
            self._inputs.put(data)
        return self._outcomes.get()

    def abandon(self) -> None:
        self._inputs.put(None)
        self._thread.join()

    def _run(self, call: ProgramCall) -> None:
        try:
            self._outcomes.put(run_program(call))
        except BaseException as error:
            self._outcomes.put(error)

    def _read(self) -> bytes:
        self._outcomes.put(None)
        if (data := self._inputs.get()) is None:
            raise StoppedError
        return data
