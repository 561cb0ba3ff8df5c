"""How a run is written into its step, and read back."""

from typing import Any

from workstead._fs.changes import Change
from workstead._runtime.output import head_and_tail
from workstead._runtime.result import Result
from workstead._store import StepRecord

KEPT_OUTPUT = 8192
_KEPT_SOURCE = 4096


def summary_of(source: str) -> bytes:
    return source[:_KEPT_SOURCE].encode("utf-8", "surrogateescape")


def record_of(result: Result, source: str, reason: str, duration: float, shared_with: list[str] | None) -> StepRecord:
    detail: dict[str, Any] = {
        "backend": result.backend,
        "reason": reason,
        "status": result.status,
        "exit_code": result.exit_code,
        "duration": round(duration, 6),
    }
    truncated = max(len(result.stdout_bytes), len(result.stderr_bytes)) > KEPT_OUTPUT
    optional = {"notices": result.notices, "shared_with": shared_with, "truncated": truncated}
    detail.update((key, value) for key, value in optional.items() if value)
    if result.value is not None:
        detail["value"] = result.value
    stdout, stderr = (head_and_tail(data, KEPT_OUTPUT) for data in (result.stdout_bytes, result.stderr_bytes))
    return StepRecord(result.id, "run", summary_of(source), None, detail, stdout, stderr)


def result_of(record: StepRecord, changes: list[Change]) -> Result:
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
