"""A shell job's line to its worker, whose file calls are answered here."""

import errno
from collections.abc import Callable, Mapping
from typing import Any

from workstead._runtime.job import BackendDiedError, Job, UnforeseenError
from workstead._worker.guard import Conditions
from workstead.backends._line import Line
from workstead.backends._shell.file_calls import FILE_CALLS, speculative_call
from workstead.backends._shell.programs.call import Answer
from workstead.backends._shell.read_ahead import ReadAhead

# The engine reports these as GNU tools do. A speculative run that meets any other is not to be trusted.
_FORESEEN = (errno.ENOENT, errno.EEXIST)
# A wildcard or a test passes over these in the engine, as if there were no such file.
_EASILY_HIDDEN = (errno.EIO, errno.EROFS, errno.EBUSY)
_MOST_WRITTEN = 2 << 30
_ENGINES_OWN = b"/.bashkit-sed-"


class Conversation(Line):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.notices: list[str] = []  # for the caller, if this attempt is the one that answers
        self._cwd = job.cwd
        self._unforeseen: str | None = None
        self._written = 0
        self._read_ahead = ReadAhead(job._view)

    def close(self) -> None:
        self._read_ahead.settle(None)
        super().close()

    def count_written(self, size: int) -> None:
        self._written += size
        if self._written > _MOST_WRITTEN:
            raise OSError(errno.EFBIG, "File too large (one run of the shell isolate writes up to 2 GiB)")

    def run_guarded(self, script: str, cwd: str, conditions: Conditions) -> Answer:
        self._cwd = cwd
        exit_code, stdout, stderr, unforeseen = self._ask((script, cwd, self._job.env, conditions), "guarded", {})
        if unforeseen := self._unforeseen or unforeseen:
            raise UnforeseenError(unforeseen)
        return exit_code & 0xFF, stdout, stderr

    def run_live(self, commands: list[str], programs: list[str], handlers: Mapping[str, Callable[..., Any]]) -> int:
        """`handlers` answer the calls that are not about files."""
        job = self._job
        exit_code, notices = self._ask(
            (job.source, job.cwd, job.env, commands, programs, job.has_input), "live", handlers
        )
        self.notices += notices
        return int(exit_code) & 0xFF

    def _ask(self, request: tuple[Any, ...], manner: str, handlers: Mapping[str, Callable[..., Any]]) -> list[Any]:
        def answering(kind: str, details: list[Any]) -> tuple[int, Any] | None:
            if kind not in handlers:
                return self._file_call(kind, details)
            answer = handlers[kind](*details)
            return None if kind == "output" else (0, answer)

        try:
            *answer, used = self.ask("shell", (manner, self._worker is None, *request), answering)
        except BackendDiedError as death:
            raise UnforeseenError(str(death)) if self._job._speculative else death from None
        self._read_ahead.settle(used)
        return answer

    def _file_call(self, kind: str, details: list[Any]) -> tuple[int, Any]:
        if self._unforeseen:
            return errno.ECANCELED, None
        try:
            if kind in ("write", "append"):
                self.count_written(len(details[1]))
                if _ENGINES_OWN in details[0] and self._job._view.warden.authority.rules.binds_names:
                    return errno.EACCES, None  # it then writes in place, and nobody is blamed for a name of its own
            if kind == "read_many":
                return 0, self._read_ahead.read(*details)
            if self._job._speculative:
                return 0, speculative_call(self._job._view, self._cwd.encode(), kind, *details)
            return 0, FILE_CALLS[kind](self._job._view, *details)
        except UnforeseenError as why:
            self._unforeseen = str(why)
            return errno.ECANCELED, None
        except OSError as error:
            if self._job._speculative and error.errno not in _FORESEEN:
                self._unforeseen = f"it met an unusual file error ({error.strerror})"
            if error.errno in _EASILY_HIDDEN and len(self.notices) < 10:
                self.notices.append(f"The shell isolate met an error that it may not have shown: {error}")
            return error.errno or errno.EIO, error.strerror
