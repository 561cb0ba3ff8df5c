"""The errors with which policy says no. Each message stands by itself, since a run shows only that."""

import errno
import os


class RefusedError(OSError):
    """`target` is what the audit names."""

    target = b""
    endangers_host = False  # so what was written to /tmp must go too, quota or not


class _ForbiddenError(RefusedError, PermissionError):
    pass


def forbidden(path: bytes, why: str) -> RefusedError:
    return _refusal(_ForbiddenError, errno.EACCES, path, f"policy: {_text(path)} {why}")


def gate_absent(path: bytes) -> RefusedError:
    return forbidden(path, "has a gate, which the process that owns the container was not given")


def denied_by_gate(path: bytes, op: str, reason: str) -> RefusedError:
    return _refusal(_ForbiddenError, errno.EACCES, path, f"the gate refused to {op} {_text(path)}: {reason}")


def file_too_large(path: bytes, limit: int) -> RefusedError:
    return _refusal(RefusedError, errno.EFBIG, path, f"policy: {_text(path)} would pass max_file_bytes, {limit:,}")


def workspace_full(limit: int, where: bytes = b"/workspace") -> RefusedError:
    holder = "/tmp" if where == b"/tmp" else "the workspace's files"
    return over_quota(f"{holder} would pass max_total_bytes, {limit:,}; delete some", where)


def run_too_large(limit: int) -> RefusedError:
    return over_quota(f"this run would add more than max_run_bytes, {limit:,}")


def history_full(limit: int) -> RefusedError:
    return over_quota(f"history has passed {limit:,} bytes; `workstead gc` can shorten it")


def over_quota(why: str, where: bytes = b"/workspace", endangers_host: bool = False) -> RefusedError:
    refusal = _refusal(RefusedError, errno.EDQUOT, where, f"policy: {why}")
    refusal.endangers_host = endangers_host
    return refusal


def disk_nearly_full() -> RefusedError:
    refusal = _refusal(RefusedError, errno.ENOSPC, b"/workspace", "the host's disk is nearly full")
    refusal.endangers_host = True
    return refusal


def about(refusal: RefusedError, consequence: str) -> RefusedError:
    """The same refusal, with a sentence more."""
    return RefusedError(refusal.errno, f"{refusal.strerror}. {consequence}")


def _refusal(kind: type[RefusedError], code: int, path: bytes, detail: str) -> RefusedError:
    error = kind(code, f"{os.strerror(code)} ({detail})", path.decode("utf-8", "surrogateescape"))
    error.target = path
    return error


def _text(path: bytes) -> str:
    return path[:1000].decode("utf-8", "backslashreplace")
