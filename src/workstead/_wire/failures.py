"""Errors as JSON, and back as the exceptions that a local workspace raises."""

import errno
from dataclasses import dataclass
from typing import NamedTuple

from workstead import _errors as errors


@dataclass(frozen=True)
class Failure:
    code: str
    message: str
    remedy: str
    errno: str | None = None  # of a file error, such as ENOENT
    path: str | None = None  # of a file error
    paths: tuple[str, ...] = ()  # of a conflict


class _Meaning(NamedTuple):
    kind: type[errors.Error]
    status: int
    remedy: str


_SLOW_DOWN = "Wait for the seconds in Retry-After, then send it again."
CODES = {
    "invalid_argument": _Meaning(errors.InvalidArgumentError, 400, "Correct the request as the message says."),
    "unauthorized": _Meaning(errors.AccessError, 401, "Send `Authorization: Bearer TOKEN`, with a token in force."),
    "forbidden": _Meaning(errors.AccessError, 403, "Use a token that allows it. `workstead token create` makes one."),
    "not_found": _Meaning(errors.NotFoundError, 404, "Check the name or id. Listings show those there are."),
    "method_not_allowed": _Meaning(errors.InvalidArgumentError, 405, "See /openapi.json for this route's methods."),
    "busy": _Meaning(errors.BusyError, 409, "Wait for the other work to end, or end it, then try again."),
    "closed": _Meaning(errors.ClosedError, 409, "Look at the present state, then decide whether to try again."),
    "conflict": _Meaning(errors.ConflictError, 409, "Read the files again, then decide whether to try again."),
    "changed": _Meaning(errors.ConflictError, 412, "Read the file again from its start."),
    "too_large": _Meaning(errors.InvalidArgumentError, 413, "Send less, or have the server's limit raised."),
    "bad_range": _Meaning(errors.InvalidArgumentError, 416, "Ask for a range that starts inside the file."),
    "damaged": _Meaning(errors.FormatError, 422, "Restore a backup or an archive."),
    "git_failed": _Meaning(errors.GitError, 422, "Nothing was changed. Do as git's message says."),
    "unavailable": _Meaning(errors.UnavailableError, 424, "Do as the message says, or run `workstead doctor` there."),
    "rate_limited": _Meaning(errors.BusyError, 429, _SLOW_DOWN),
    "too_many_runs": _Meaning(errors.BusyError, 429, "Wait for a run to end, or kill one."),
    "too_many_containers": _Meaning(errors.BusyError, 429, "Wait, or end background processes and kernels."),
    "internal": _Meaning(errors.UnavailableError, 500, "See the server's log. Check what was done before retrying."),
    "owner_lost": _Meaning(errors.UnavailableError, 502, "Check what was done, then send it again."),
    "bucket_unreachable": _Meaning(errors.UnavailableError, 503, "Once the bucket is back, check what was done."),
    "shutting_down": _Meaning(errors.UnavailableError, 503, _SLOW_DOWN),
    "find_timeout": _Meaning(errors.UnavailableError, 504, "Send it again. See that the nodes can reach one another."),
    "attach_timeout": _Meaning(errors.UnavailableError, 504, "Send it again: the download goes on."),
}
_CODE_OF_KIND = {meaning.kind: code for code, meaning in reversed(CODES.items())}  # the first listed

_FILE_ERRORS = (
    (404, "Check the path. List its folder to see what is there.", "ENOENT"),
    (403, "Use a path under /workspace, /home/agent or /tmp that the policy allows.", "EACCES EPERM EROFS"),
    (409, "Look at what is at that path, and remove it or choose another.", "EEXIST EISDIR ENOTDIR ENOTEMPTY EBUSY"),
    (413, "Write less, or have the quota raised.", "EFBIG"),
    (507, "Delete files, or have the quota raised or room made.", "ENOSPC EDQUOT"),
    (500, CODES["internal"].remedy, "EIO EMFILE ENFILE ENOMEM"),
)


def refusal(code: str, message: str) -> errors.Error:
    """An error with a more exact code than its class gives."""
    error = CODES[code].kind(message)
    error._code = code  # type: ignore[attr-defined]
    return error


def code_of(error: errors.Error) -> str:
    inherited = (_CODE_OF_KIND[kind] for kind in type(error).__mro__ if kind in _CODE_OF_KIND)
    return getattr(error, "_code", None) or next(inherited, "invalid_argument")


def describe(error: errors.Error | OSError) -> tuple[int, Failure]:
    """With its HTTP status."""
    if isinstance(error, errors.Error):
        meaning = CODES[code := code_of(error)]
        return meaning.status, Failure(code, str(error), meaning.remedy, paths=tuple(getattr(error, "paths", ())))
    name = errno.errorcode.get(error.errno or 0, "EIO")
    known = ((status, remedy) for status, remedy, names in _FILE_ERRORS if name in names.split())
    status, remedy = next(known, (400, "Correct the path."))
    path = error.filename.decode(errors="surrogateescape") if isinstance(error.filename, bytes) else error.filename
    return status, Failure("file_error", error.strerror or str(error), remedy, name, path and str(path))


def revive(failure: Failure) -> errors.Error | OSError:
    if failure.errno:
        number = getattr(errno, failure.errno, errno.EIO)
        return (
            OSError(number, failure.message) if failure.path is None else OSError(number, failure.message, failure.path)
        )
    if failure.code not in CODES:  # from a newer server
        return errors.Error(failure.message)
    error = refusal(failure.code, failure.message)
    if isinstance(error, errors.ConflictError):
        error.paths = failure.paths
    return error
