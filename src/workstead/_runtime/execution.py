"""One run's way from a plan to a committed step."""

import errno
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from workstead._egress.network import Network
from workstead._errors import Error
from workstead._fs.changes import Change, changes_of
from workstead._fs.ledger import Ledger, conflict_notices
from workstead._fs.mirror import Mirror
from workstead._host.timers import Timer
from workstead._runtime.backend import Backend, Session
from workstead._runtime.job import BackendDiedError, Job, UnforeseenError
from workstead._runtime.plan import JOINS_CONTAINER, Plan
from workstead._runtime.records import commit_record, record_of, started_record, stored_result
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
        network: Network,
        start: Callable[[Backend], Session],
    ) -> None:
        self._run = run
        self._request = request
        self._plan = plan
        self._ledger = ledger
        self._mirror = mirror
        self._network = network
        self._start = start
        self._began = time.monotonic()
        self._started = started_record(run.id, request.source, ledger.actor, plan.backend.id)
        self._registered = False

    def register(self) -> None:
        """Leave a trace, so that the run reads as `lost` if this process dies."""
        if not self._registered:
            with suppress(OSError):  # a command that frees room must be able to start on a full disk
                self._ledger.store.running.add(
                    self._run.id, self._ledger.actor, self._started.target, self._plan.backend.id
                )
                self._registered = True

    def perform(self) -> None:
        """Finish the run with a result, or with the error that kept it from starting."""
        run, timeout = self._run, self._request.timeout
        run._thread = threading.current_thread()
        timer = timeout and Timer(timeout, lambda: run._stop(signal.SIGKILL, "timed_out"))
        try:
            outcome: Result | BaseException = self._until_answered()
        except BaseException as error:
            outcome = error
            with suppress(OSError, Error):
                self._ledger.store.running.remove(run.id)
        if timer:
            timer.cancel()
        run._finish(run._callers_error or outcome)

    def _until_answered(self) -> Result:
        pause = 0.001
        while True:
            plan = self._plan
            if plan.fallback is None:  # a speculative attempt that is cut short has, by design, never happened
                self.register()
            if getattr(plan.backend, "_bash", None) != "real":  # the container looks after that itself
                self._ledger.before_access()
            view = self._ledger.for_run(read_only=plan.backend.read_only)
            started = self._started._replace(detail={**self._started.detail, "backend": plan.backend.id})
            job = Job(self._run, self._request, view, self._network, started, plan.proof)
            if plan.notice:
                job.notice(plan.notice)
            chunks = view.stage.chunks
            try:
                return self._attempt(job)
            except UnforeseenError as why:
                self._plan = plan.after(str(why), self._request)
            except StaleError:
                time.sleep(pause * os.urandom(1)[0] / 255)
                pause = min(pause * 2, 0.1)
            finally:
                job._after_commit()
                self._ledger.abandon(chunks)  # nothing, once they are part of a step
            self._run._signals.send_again()

    def _attempt(self, job: Job) -> Result:
        if self._plan.refusal:
            self._explain(job, self._plan.refusal)
            return self._commit(job, self._result(job, "refused"))
        try:
            exit_code = self._start(self._plan.backend).run(job)
        except BaseException as error:
            job.on_signal(None)
            return self._failed(job, error)
        job.on_signal(None)
        status = "cancelled" if self._run._callers_error else self._run._signals.status(exit_code)
        return self._commit(job, self._result(job, status, exit_code))

    def _failed(self, job: Job, error: BaseException) -> Result:
        if job._collect is None:
            if isinstance(error, OSError) and error.errno in _DISK_ERRORS:
                return self._refused(job, error)
            if isinstance(error, Error | UnforeseenError):
                raise error
        job._view.stage = self._ledger.store.stage()
        if not isinstance(error, Exception):  # such as Ctrl-C
            self._commit(job, self._result(job, "cancelled"))
            raise error
        cause = str(error) if isinstance(error, BackendDiedError) else f"it raised {type(error).__name__}"
        dropped = "" if job._collect else " None of its changes were saved."
        self._explain(job, f"The {self._plan.backend.id} backend lost this run: {cause}.{dropped}")
        if not isinstance(error, BackendDiedError):
            import logging

            logging.getLogger("workstead").error("Run %s was lost.", job.id, exc_info=error)
        return self._commit(job, self._result(job, "lost"))

    def _refused(self, job: Job, error: OSError) -> Result:
        return self._unsaved(job, "refused", error.strerror or "Its changes could not be stored")

    def _unsaved(self, job: Job, status: Status, cause: str) -> Result:
        store = self._ledger.store
        checkpoints = store.steps.with_id(job.id)
        self._explain(
            job, f"{cause}. None of this run's changes{' since its last checkpoint' * bool(checkpoints)} were saved."
        )
        result = self._result(job, status)
        self._ledger.abandon(job._view.stage.chunks, disk_full=status == "refused")
        with suppress(OSError):  # there may be no room even for the record
            commit_record(self._ledger, self._record(result))
        return replace(result, changes=changes_of(store.deltas_of(checkpoints)))

    def _explain(self, job: Job, text: str) -> None:
        job.notice(text)
        job.write("stderr", f"workstead: {text}\n".encode())

    def _result(self, job: Job, status: Status, exit_code: int = 1) -> Result:
        output = self._run._output
        return Result(
            id=job.id,
            backend=self._plan.backend.id,
            status=status,
            exit_code=EXIT_CODES.get(status, exit_code),
            duration=time.monotonic() - self._began,
            stdout_bytes=output.value("stdout"),
            stderr_bytes=output.value("stderr"),
            truncated=output.truncated,
            notices=job._notices,
            value=job.value,
        )

    def _commit(self, job: Job, result: Result) -> Result:
        try:
            if job._collect is None:
                changes = self._commit_stage(job, result)
            else:
                changes, notices = job._collect(self._record(result))
                result.notices.extend(notices)
        except OSError as error:
            return self._refused(job, error)
        except BackendDiedError as error:
            # The process that was committing for us has gone, and only the database knows how far it got.
            if not (stored := stored_result(self._ledger.store, job.id)):
                return self._unsaved(job, "lost", str(error))
            changes = stored.changes
        return replace(result, changes=changes, duration=time.monotonic() - self._began)

    def _commit_stage(self, job: Job, result: Result) -> list[Change]:
        stage = job._view.stage
        deltas = stage.deltas()
        if stage.changed and all(delta.is_directory_time for delta in deltas):
            stage = self._ledger.store.stage()

        def describe(conflicts: list[bytes]) -> StepRecord:
            # A container run that began meanwhile cannot see this write, and might write over it.
            falls_to_container = self._plan.fallback not in (None, self._plan.backend)
            if falls_to_container and stage.changed and self._mirror.tenancy.busy and self._take_back(job, result):
                raise UnforeseenError(JOINS_CONTAINER)
            result.notices.extend(conflict_notices(conflicts))
            return self._record(result)

        try:
            self._ledger.commit(stage, describe, strict=True)
        except StaleError:
            if time.monotonic() - self._began < _RERUN_SECONDS and self._take_back(job, result):
                raise
            self._ledger.commit(stage, describe)
        self._ledger.after_change()
        return changes_of(deltas)

    def _take_back(self, job: Job, result: Result) -> bool:
        """Drop this attempt's output, if nothing has left it and it can therefore be run again."""
        run = self._run
        unnoticed = job._repeatable and not job._escaped and not run._input.consumed
        return unnoticed and result.status == "completed" and run._output.retract()

    def _record(self, result: Result) -> StepRecord:
        return record_of(self._started, result, self._plan.reason)
