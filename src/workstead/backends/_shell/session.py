"""Hand a script to a worker, and answer its calls until it is done."""

import errno
import queue
import signal
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from workstead._fs.files import Files
from workstead._runtime.job import BackendDiedError, Job, UnforeseenError
from workstead._runtime.router import inspect
from workstead.backends._pool import WORKER_MEMORY, Worker, pool
from workstead.backends._shell.commands import Command, Invocation, LentStep, invoke
from workstead.backends._shell.file_calls import FILE_CALLS, speculative_call

_NOT_FATAL = {signal.SIGCHLD, signal.SIGCONT, signal.SIGURG, signal.SIGWINCH, signal.SIGSTOP, signal.SIGTSTP}
# The engine reports these as GNU tools do. A speculative run that meets any other is not to be trusted.
_FORESEEN = (errno.ENOENT, errno.EEXIST)
_MOST_WRITTEN = 2 << 30


class ShellSession:
    def __init__(self, commands: Mapping[str, Command]) -> None:
        self._commands = commands

    def run(self, job: Job) -> int:
        return _Conversation(job, self._commands).run()

    def close(self) -> None:
        """The workers belong to the pool."""


class _Conversation:
    def __init__(self, job: Job, commands: Mapping[str, Command]) -> None:
        self._job = job
        self._commands = commands
        self._worker: Worker | None = None
        self._signal = 0
        self._woken: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._input: queue.Queue[bytes] | None = None
        self._ended = False
        self._unforeseen: str | None = None
        self._written = 0

    def run(self) -> int:
        job = self._job
        job._repeatable = True
        job.on_signal(self._on_signal)
        worker = self._worker = pool.take(give_up=lambda: bool(self._signal))
        if worker is None:
            return 128 + self._signal
        finished = False
        try:
            if not self._signal:
                exit_code = self._converse(worker)
                finished = True
        except (EOFError, BrokenPipeError):
            pass
        finally:
            self._ended = True
            job.on_signal(None)
            if finished and not worker.killed:
                pool.give_back(worker)
            else:
                death = pool.discard(worker)
        if self._unforeseen:
            raise UnforeseenError(self._unforeseen)
        if finished:
            return exit_code
        if self._signal:
            return 128 + self._signal
        cause = f"its worker died with code {death}, as it does on passing {WORKER_MEMORY >> 20} MiB of memory"
        raise UnforeseenError(cause) if job._speculative else BackendDiedError(cause)

    def _on_signal(self, number: int) -> None:
        if number not in _NOT_FATAL and not self._signal:
            self._signal = number
            self._woken.put(None)
            if self._worker is not None:
                self._worker.kill()

    def _converse(self, worker: Worker) -> int:
        job, channel = self._job, worker.channel
        if not _is_unicode(job.source, job.cwd, *job.env, *job.env.values()):
            return self._decline("the shell isolate takes only UTF-8 in a script and its environment")
        source, conditions = job.source, None
        if job._speculative:
            proof = inspect(source, {}).proof
            assert proof is not None  # only a proved script is planned this way
            source, conditions = proof.script, (proof.held, proof.watches, proof.directories, proof.errors)
        channel.send("shell", source, job.cwd, job.env, list(self._commands), job.has_input, conditions)
        while True:
            kind, *details = channel.receive()
            if kind == "output":
                job.write(*details)
            elif kind == "done":
                return self._finish(*details)
            elif kind == "input":
                channel.send(0, self._next_input())
            elif kind == "command":
                channel.send(0, self._command(*details))
            else:
                channel.send(*self._file_call(kind, details))

    def _finish(self, exit_code: int, stdout: bytes, stderr: bytes, unforeseen: str | None, notices: list[str]) -> int:
        self._unforeseen = self._unforeseen or unforeseen
        if not self._unforeseen:
            self._job.write("stdout", stdout)
            self._job.write("stderr", stderr)
            for notice in notices:
                self._job.notice(notice)
        return exit_code & 0xFF

    def _decline(self, reason: str) -> int:
        if self._job._speculative:
            self._unforeseen = reason
        else:
            self._job.write("stderr", f"bash: {reason}\n".encode())
        return 2

    def _file_call(self, kind: str, details: list[Any]) -> tuple[int, Any]:
        if self._unforeseen:
            return errno.ECANCELED, None
        if kind in ("write", "append"):
            self._written += len(details[1])
            if self._written > _MOST_WRITTEN:
                return errno.EFBIG, "File too large (one run of the shell isolate writes up to 2 GiB)"
        try:
            if self._job._speculative:
                return 0, speculative_call(self._job._view, self._job.cwd.encode(), kind, *details)
            return 0, FILE_CALLS[kind](self._job._view, *details)
        except UnforeseenError as why:
            self._unforeseen = str(why)
            return errno.ECANCELED, None
        except OSError as error:
            if self._job._speculative and error.errno not in _FORESEEN:
                self._unforeseen = f"it met an unusual file error ({error.strerror})"
            return error.errno or errno.EIO, error.strerror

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
        threading.Thread(target=lambda: self._woken.put(invoke(self._commands[name], call)), daemon=True).start()
        try:
            return self._woken.get()
        finally:
            step.shut()


def _is_unicode(*texts: str) -> bool:
    try:
        "".join(texts).encode()
    except UnicodeEncodeError:
        return False
    return True
