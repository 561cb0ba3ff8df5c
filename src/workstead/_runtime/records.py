"""How a run is written into its step, and read back."""

from contextlib import suppress
from typing import Any

from workstead._errors import Error, UnconfirmedError
from workstead._fs.changes import Change, changes_of
from workstead._fs.ledger import Ledger
from workstead._host.timers import Timer
from workstead._runtime.output import head_and_tail
from workstead._runtime.result import EXIT_CODES, Result
from workstead._store import StepRecord as StepRecord
from workstead._store import Store

KEPT_OUTPUT = 8192
_KEPT_SOURCE = 4096
_RETRY_SECONDS = 1.0
UNCONFIRMED = (
    "The fleet's bucket did not confirm this run, so its changes may or may not have been saved. "
    "Look at the files before you run it again."
)
_CUT_SHORT = "The process that started this run ended before it did. Only its checkpoints, if any, were saved."


def started_record(id: str, source: str, actor: str | None, backend: str) -> StepRecord:
    kept = source if len(source) <= _KEPT_SOURCE else source[: _KEPT_SOURCE - 1] + "…"
    summary = kept.encode("utf-8", "surrogateescape")
    return StepRecord(id, "run", summary, actor, {"backend": backend, "status": "running"})


def record_of(started: StepRecord, result: Result, reason: str) -> StepRecord:
    detail: dict[str, Any] = {
        "backend": result.backend,
        "reason": reason,
        "status": result.status,
        "exit_code": result.exit_code,
        "duration": round(result.duration, 6),
    }
    if result.value is not None:
        detail["value"] = result.value
    stdout, stderr = result.stdout_bytes, result.stderr_bytes
    if max(len(stdout), len(stderr)) > KEPT_OUTPUT:
        detail["truncated"] = True
        stdout, stderr = head_and_tail(stdout, KEPT_OUTPUT), head_and_tail(stderr, KEPT_OUTPUT)
    if result.notices:
        detail["notices"] = [*result.notices]
    return StepRecord(started.id, started.op, started.target, started.actor, detail, stdout, stderr)


def lost_record(started: StepRecord, notice: str) -> StepRecord:
    detail = {"backend": started.detail["backend"], "status": "lost", "exit_code": EXIT_CODES["lost"], "duration": 0.0}
    return started._replace(detail=detail).noting([notice])


def record_start(ledger: Ledger, started: StepRecord) -> bool:
    try:
        ledger.store.running.add(started.id, ledger.actor, started.target, started.detail["backend"])
    except OSError:
        if ledger.store.database.is_followed:  # another node would know nothing of it, and might run it again
            raise
        return False  # a command that frees room must be able to start on a full disk
    return True


def record_when_possible(ledger: Ledger, record: StepRecord) -> None:
    """If the workspace is closed first, whoever opens it next finds the run lost."""
    with suppress(OSError, Error):
        try:
            commit_record(ledger, record)
        except UnconfirmedError:
            Timer(_RETRY_SECONDS, lambda: record_when_possible(ledger, record))


def record_lost_runs(ledger: Ledger) -> None:
    """End, as `lost`, each run whose process died before it could."""
    store = ledger.store
    if store.running.orphans():
        with suppress(OSError), store.exclusive(durable=False):  # a full disk must not keep a workspace shut
            for run in store.running.orphans():
                started = StepRecord(run.id, "run", run.target, run.actor, {"backend": run.backend})
                commit_record(ledger, lost_record(started, _CUT_SHORT))


def commit_record(ledger: Ledger, record: StepRecord) -> None:
    ledger.commit(ledger.store.stage(), lambda _: record)


def stored_result(store: Store, id: str) -> Result | None:
    """The result of a run that has ended, with as much of its output as its step keeps."""
    records = store.steps.with_id(id)
    if not records or records[-1].op != "run" or records[-1].is_checkpoint:
        return None
    return _result_of(records[-1], changes_of(store.deltas_of(records)))


def _result_of(record: StepRecord, changes: list[Change]) -> Result:
    detail = record.detail
    return Result(
        id=record.id,
        backend=detail["backend"],
        status=detail["status"],
        exit_code=detail["exit_code"],
        duration=detail["duration"],
        stdout_bytes=record.stdout,
        stderr_bytes=record.stderr,
        truncated=detail.get("truncated", False),
        notices=detail.get("notices", []),
        value=detail.get("value"),
        changes=changes,
    )
