"""One run's way from a plan to a committed step."""

import errno
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import NamedTuple

from workstead._egress.network import Network
from workstead._errors import Error, UnconfirmedError
from workstead._fs.authority import Warden
from workstead._fs.changes import Change, changes_of
from workstead._fs.last_use import in_use
from workstead._fs.ledger import Ledger, conflict_notices
from workstead._fs.mirror import Mirror
from workstead._fs.secret_files import SecretFiles
from workstead._host.timers import Timer
from workstead._policy.refusals import RefusedError
from workstead._runtime import kernel_refusals, losses
from workstead._runtime.admission import Admission
from workstead._runtime.backend import Backend, Session
from workstead._runtime.job import BackendDiedError, Job, UnforeseenError, Variables
from workstead._runtime.plan import JOINS_CONTAINER, Plan, Planner
from workstead._runtime.records import (
    UNCONFIRMED,
    commit_record,
    record_of,
    record_start,
    record_when_possible,
    started_record,
    stored_result,
)
from workstead._runtime.request import Request
from workstead._runtime.result import EXIT_CODES, Result, Status
from workstead._runtime.run import Run
from workstead._store import StaleError, StepRecord

_RERUN_SECONDS = 10.0  # past this, a run that keeps losing races commits anyway and reports the conflict
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EROFS, errno.EFBIG, UnconfirmedError.ERRNO)
_VARIABLES_OVERTAKEN = (
    "This run's variables were not kept, because another run on the same backend stored its own meanwhile. "
    "Run them one after the other."
)


class Means(NamedTuple):
    """What a workspace's runs are carried out with."""

    ledger: Ledger
    mirror: Mirror
    network: Network
    planner: Planner
    start: Callable[[Backend], Session]


class Execution:
    def __init__(self, run: Run, request: Request, plan: Plan, means: Means) -> None:
        self._run = run
        self._request = request
        self._plan = plan
        self._ledger, self._mirror, self._network, self._planner, self._start = means
        self._began = time.monotonic()
        self._started = started_record(run.id, request.source, self._ledger.actor, plan.backend.id)
        self._registered = False
        self._losses: list[str] = []
        self._warden = Warden(self._ledger.authority, run.id, lambda: run._signals.ended_by is not None)
        self._given_source = request.source
        is_gated = self._ledger.authority.gate.present
        self._admission = Admission(request, run._input.given, self._planner, self._warden) if is_gated else None

    def announce(self) -> None:
        """Before anyone knows its id."""
        with self._run._ended_by_failure():
            self._register()

    def launch(self) -> None:
        self.announce()
        with self._run._ended_by_failure():
            threading.Thread(target=self.perform, name=f"workstead-run-{self._run.id}", daemon=True).start()

    def _register(self) -> None:
        """Leave a trace, so that the run reads as `lost` if this process dies."""
        self._registered = self._registered or record_start(self._ledger, self._started)

    def perform(self) -> None:
        """Finish the run with a result, or with the error that kept it from starting."""
        run, timeout = self._run, self._request.timeout
        run._thread = threading.current_thread()
        timer = timeout and Timer(timeout, lambda: run._stop(signal.SIGKILL, "timed_out"))
        cpu_before = time.thread_time()
        try:
            with in_use(self._ledger.folder):
                outcome: Result | BaseException = self._until_answered()
        except BaseException as error:
            outcome = error
            with suppress(OSError, Error):
                self._ledger.store.running.remove(run.id)
        if timer:
            timer.cancel()
        self._ledger.recorder.count("cpu_seconds", time.thread_time() - cpu_before)
        run._finish(run._callers_error or outcome)

    def _until_answered(self) -> Result:
        pause = 0.001
        while True:
            job = self._next_job()
            plan, chunks = self._plan, job._view.stage.chunks
            try:
                return self._attempt(job)
            except UnforeseenError as why:
                # The container could read what the gate has just refused, so such a run stays in the isolate.
                stays = self._warden.gate_refused
                self._plan = Plan(plan.backend, plan.reason) if stays else plan.after(str(why), self._request)
            except StaleError:
                time.sleep(pause * os.urandom(1)[0] / 255)
                pause = min(pause * 2, 0.1)
            finally:
                job._after_commit()
                self._ledger.abandon(chunks)  # nothing, once they are part of a step
            self._run._signals.send_again()

    def _next_job(self) -> Job:
        ledger, warden = self._ledger, self._warden
        if self._admission:
            self._request, self._plan = self._admission.decide(self._request, self._plan)
        plan, files = self._plan, self._request.secret_files
        self._started = started_record(self._run.id, self._request.source, ledger.actor, plan.backend.id)
        if plan.fallback is None:  # a speculative attempt that is cut short has, by design, never happened
            self._register()
        if getattr(plan.backend, "_bash", None) == "real":  # the container looks after the rest itself
            ledger.authority.refresh()
        else:
            ledger.before_access()
        ledger.authority.require_gate("run", self._request.source)
        warden.over_quota, warden.added = None, 0
        view = ledger.for_run(warden, SecretFiles(files) if files else None, read_only=plan.backend.read_only)
        variables = Variables(ledger.store.states, plan.backend.id)
        image_env = self._planner.image_env(plan.backend)
        job = Job(self._run, self._request, view, self._network, self._started, plan.proof, variables, image_env)
        if self._request.source != self._given_source:
            job.notice("The gate rewrote this run. Its step shows what was run.")
        if plan.notice:
            job.notice(plan.notice)
        return job

    def _attempt(self, job: Job) -> Result:
        if self._plan.refusal:
            job._explain(self._plan.refusal)
            return self._commit(job, self._result(job, self._run._signals.ended_by or "refused"))
        try:
            exit_code = self._run_job(job)
        except BaseException as error:
            job.on_signal(None)
            return self._failed(job, error)
        job.on_signal(None)
        if job._discarded:
            job._view.stage = self._ledger.store.stage()
        if self._warden.over_quota:
            return self._refused(job, self._warden.over_quota)
        if job._collect:
            kernel_refusals.report(job, exit_code)
        status = "cancelled" if self._run._callers_error else self._run._signals.status(exit_code)
        return self._commit(job, self._result(job, status, exit_code))

    def _run_job(self, job: Job) -> int:
        try:
            return self._start(self._plan.backend).run(job)
        finally:
            # What a backend in the container keeps is about its live processes, which no refused step takes back.
            if job._collect and job._variables.kept is not None:
                with suppress(OSError), self._ledger.store.exclusive():
                    job._variables.store(job.id)

    def _failed(self, job: Job, error: BaseException) -> Result:
        if job._collect is None:
            if isinstance(error, OSError) and error.errno in _DISK_ERRORS:
                return self._refused(job, error)
            if isinstance(error, Error | UnforeseenError):
                raise error
        job._view.stage, job._variables.kept = self._ledger.store.stage(), None
        if not isinstance(error, Exception):  # such as Ctrl-C
            self._commit(job, self._result(job, "cancelled"))
            raise error
        cause = str(error) if isinstance(error, BackendDiedError) else f"it raised {type(error).__name__}"
        dropped = "" if job._collect else " None of its changes were saved."
        if not isinstance(error, BackendDiedError):
            import logging

            logging.getLogger("workstead").error("Run %s was lost.", job.id, exc_info=error)
        # Said aloud only afterwards, since the commit may find that the run was stopped for passing a quota.
        text, lost = f"The {self._plan.backend.id} backend lost this run: {cause}.{dropped}", self._result(job, "lost")
        said = f"workstead: {text}\n".encode()
        result = self._commit(job, replace(lost, stderr_bytes=lost.stderr_bytes + said, notices=[*lost.notices, text]))
        if text in result.notices:
            job.write("stderr", said)
        return result

    def _refused(self, job: Job, error: OSError) -> Result:
        if error.errno == UnconfirmedError.ERRNO:
            job._explain(UNCONFIRMED)
            record_when_possible(self._ledger, self._record(result := self._result(job, "lost")))
            return result
        cause = error.strerror or "Its changes could not be stored"
        # It is about to be said in full.
        self._warden.notices = [notice for notice in self._warden.notices if not f"{cause}.".startswith(notice)]
        return self._unsaved(job, "refused", cause, disk_full=not isinstance(error, RefusedError))

    def _unsaved(self, job: Job, status: Status, cause: str, *, disk_full: bool = False) -> Result:
        store = self._ledger.store
        checkpoints = store.steps.with_id(job.id)
        scratch = " What it did in /tmp stands." * (b"/tmp" in self._started.target)
        since = " since its last checkpoint" * bool(checkpoints)
        job._explain(f"{cause}. None of this run's changes{since} were saved.{scratch}")
        result = replace(self._result(job, status), value=None, images=[])
        self._ledger.abandon(job._view.stage.chunks, disk_full=disk_full)
        with suppress(OSError):  # there may be no room even for the record
            commit_record(self._ledger, self._record(result))
        return replace(result, changes=changes_of(store.deltas_of(checkpoints)))

    def _result(self, job: Job, status: Status, exit_code: int = 1) -> Result:
        self._losses += losses.take(self._ledger.folder)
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
            notices=[*job._notices, *self._warden.notices, *self._losses],
            value=job.value,
            images=job.images,
        )

    def _commit(self, job: Job, result: Result) -> Result:
        try:
            if job._collect is None:
                changes = self._commit_stage(job, result)
            else:
                changes, notices = job._collect(self._record(result))
                result.notices.extend(notices)
                result.notices.sort(key=self._losses.__contains__)  # the policy's reason for a loss reads best first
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
            stage, deltas = self._ledger.store.stage(), []

        def describe(conflicts: list[bytes]) -> StepRecord:
            # A container run that began meanwhile cannot see this write, and might write over it.
            falls_to_container = self._plan.fallback not in (None, self._plan.backend)
            if falls_to_container and stage.changed and self._mirror.tenancy.busy and self._take_back(job, result):
                raise UnforeseenError(JOINS_CONTAINER)
            if not job._variables.store(job.id):
                if strict:
                    raise StaleError
                result.notices.append(_VARIABLES_OVERTAKEN)
            result.notices.extend(conflict_notices(conflicts))
            return self._record(result)

        def commit() -> None:
            needs_sync = job._variables.kept is not None and not stage.changed  # only changes are synced otherwise
            with self._ledger.store.exclusive() if needs_sync else nullcontext():
                self._ledger.commit(stage, describe, self._warden, deltas, strict=strict)

        strict = True
        try:
            commit()
        except StaleError:
            if time.monotonic() - self._began < _RERUN_SECONDS and self._take_back(job, result):
                raise
            strict = False
            commit()
        self._ledger.after_change()
        return changes_of(deltas)

    def _take_back(self, job: Job, result: Result) -> bool:
        """Drop this attempt's output, if nothing has left it and it can therefore be run again."""
        run = self._run
        unnoticed = job._repeatable and not job._escaped and not run._input.consumed
        return unnoticed and result.status == "completed" and run._output.retract()

    def _record(self, result: Result) -> StepRecord:
        if self._request.secret_files:  # it may have printed them
            withheld = bool(result.stdout_bytes or result.stderr_bytes)
            result = replace(result, stdout_bytes=b"", stderr_bytes=b"", value=None)
            return record_of(self._started, result, self._plan.reason).noting([], truncated=withheld)
        return record_of(self._started, result, self._plan.reason)
