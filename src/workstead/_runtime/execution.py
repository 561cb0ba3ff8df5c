"""One run's way from a plan to a committed step."""

import errno
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from workstead._errors import Error
from workstead._fs.changes import Change, changes_of
from workstead._fs.ledger import Ledger, conflict_notices
from workstead._fs.mirror import Collected, Mirror
from workstead._host.timers import Timer
from workstead._runtime.backend import Backend, Session
from workstead._runtime.job import BackendDiedError, Job, UnforeseenError
from workstead._runtime.plan import JOINS_CONTAINER, Plan
from workstead._runtime.records import record_of
from workstead._runtime.request import Request
from workstead._runtime.result import EXIT_CODES, Result, Status
from workstead._runtime.run import Run
from workstead._store import StaleError, StepRecord

_RERUN_SECONDS = 10.0  # past this, a run that keeps losing races commits anyway and reports the conflict
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EROFS, errno.EFBIG)


class Execution:
    def __init__(
        self,
        run: Run,
        request: Request,
        plan: Plan,
        ledger: Ledger,
        mirror: Mirror,
        start: Callable[[Backend], Session],
    ) -> None:
        self._run = run
        self._request = request
        self._plan = plan
        self._ledger = ledger
        self._mirror = mirror
        self._start = start
        self._began = time.monotonic()

    def perform(self) -> None:
        """Finish the run with a result, or with the error that kept it from starting."""
        run, timeout = self._run, self._request.timeout
        timer = timeout and Timer(timeout, lambda: run._stop(signal.SIGKILL, "timed_out"))
        try:
            outcome: Result | BaseException = self._until_answered()
        except BaseException as error:
            outcome = error
        if timer:
            timer.cancel()
        run._finish(outcome)

    def _until_answered(self) -> Result:
        pause = 0.001
        while True:
            plan = self._plan
            view = self._ledger.for_run(read_only=plan.backend.read_only)
            job = Job(self._run, self._request, view, speculative=plan.fallback is not None)
            if plan.notice:
                job.notice(plan.notice)
            try:
                return self._attempt(job)
            except UnforeseenError as why:
                assert plan.fallback is not None
                reason = plan.reason if plan.fallback is plan.backend else str(why)
                self._plan = Plan(plan.fallback, reason, notice=plan.notice)
            except StaleError:
                time.sleep(pause * os.urandom(1)[0] / 255)
                pause = min(pause * 2, 0.1)
            finally:
                job._after_commit()
            self._run._signals.send_again()

    def _attempt(self, job: Job) -> Result:
        try:
            exit_code = self._start(self._plan.backend).run(job)
        except BaseException as error:
            return self._failed(job, error)
        finally:
            job.on_signal(None)
        result = self._result(job, self._run._signals.status(exit_code), exit_code)
        try:
            return self._commit(job, result)
        except OSError as error:
            return self._refused(job, error)

    def _failed(self, job: Job, error: BaseException) -> Result:
        if job._mirror is None:
            if isinstance(error, OSError) and error.errno in _DISK_ERRORS:
                return self._refused(job, error)
            if isinstance(error, Error | UnforeseenError) or not isinstance(error, Exception):
                raise error
        interrupted = not isinstance(error, Exception)
        if not interrupted:
            cause = str(error) if isinstance(error, BackendDiedError) else f"it raised {type(error).__name__}"
            kept = "What it had written is saved." if job._mirror else "None of its changes were saved."
            self._explain(job, f"The {self._plan.backend.id} backend lost this run: {cause}. {kept}")
            if not isinstance(error, BackendDiedError):
                import logging

                logging.getLogger("workstead").error("Run %s was lost.", job.id, exc_info=error)
        job._view.stage = self._ledger.store.stage()
        try:
            result = self._commit(job, self._result(job, "cancelled" if interrupted else "lost"))
        except OSError as failure:
            result = self._refused(job, failure)
        if interrupted:
            raise error
        return result

    def _refused(self, job: Job, error: OSError) -> Result:
        self._explain(job, f"{error.strerror}. None of this run's changes were saved.")
        result = self._result(job, "refused")
        with suppress(OSError):  # there may be no room even for the record
            self._ledger.commit(self._ledger.store.stage(), lambda _: self._record(result))
        return result

    def _explain(self, job: Job, text: str) -> None:
        job.notice(text)
        with suppress(Exception):  # the caller's `on_output` may be the very thing that failed
            job.write("stderr", f"workstead: {text}\n".encode())

    def _result(self, job: Job, status: Status, exit_code: int = 1) -> Result:
        output = self._run._output
        return Result(
            id=job.id,
            backend=self._plan.backend.id,
            status=status,
            exit_code=EXIT_CODES.get(status, exit_code),
            duration=0.0,
            stdout_bytes=output.value("stdout"),
            stderr_bytes=output.value("stderr"),
            truncated=output.truncated,
            notices=job._notices,
            value=job.value,
        )

    def _commit(self, job: Job, result: Result) -> Result:
        changes = self._commit_directory(job._mirror, result) if job._mirror else self._commit_stage(job, result)
        return replace(result, changes=changes, duration=time.monotonic() - self._began)

    def _commit_directory(self, mirror: Mirror, result: Result) -> list[Change]:
        def describe(collected: Collected) -> StepRecord:
            result.notices.extend(collected.notices)
            if collected.shared_with:
                result.notices.append(
                    f"This step is shared: it ran beside {', '.join(collected.shared_with[:5])} in one directory, "
                    "so a change made by either may be listed under the other."
                )
            return self._record(result, collected.shared_with)

        return changes_of(mirror.end(result.id, describe).deltas)

    def _commit_stage(self, job: Job, result: Result) -> list[Change]:
        stage = job._view.stage
        deltas = stage.deltas()
        if stage.changed and all(delta.is_directory_time for delta in deltas):
            stage = self._ledger.store.stage()

        def describe(conflicts: list[bytes]) -> StepRecord:
            # A container run that began meanwhile cannot see this write, and might write over it.
            falls_to_container = self._plan.fallback not in (None, self._plan.backend)
            if falls_to_container and stage.changed and self._mirror.busy and self._take_back(job, result):
                raise UnforeseenError(JOINS_CONTAINER)
            result.notices.extend(conflict_notices(conflicts))
            return self._record(result)

        try:
            self._ledger.commit(stage, describe, strict=True)
        except StaleError:
            if time.monotonic() - self._began < _RERUN_SECONDS and self._take_back(job, result):
                raise
            self._ledger.commit(stage, describe)
        return changes_of(deltas)

    def _take_back(self, job: Job, result: Result) -> bool:
        """Drop this attempt's output, if nothing has left it and it can therefore be run again."""
        run = self._run
        unnoticed = job._repeatable and not job._escaped and not run._input.consumed
        return unnoticed and result.status == "completed" and run._output.retract()

    def _record(self, result: Result, shared_with: list[str] | None = None) -> StepRecord:
        duration = time.monotonic() - self._began
        return record_of(result, self._request.source, self._plan.reason, duration, shared_with)
