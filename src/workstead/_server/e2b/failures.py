"""Errors in the shapes from which E2B's SDKs choose their exceptions."""

from pathlib import Path
from typing import NamedTuple

from workstead._server.logs import this_request
from workstead._server.replies import failure_of

_CONNECT_CODES = {
    400: "invalid_argument",
    401: "unauthenticated",
    403: "permission_denied",
    404: "not_found",
    409: "already_exists",
    429: "resource_exhausted",
    500: "internal",
    501: "unimplemented",
    502: "unavailable",
    503: "unavailable",
    504: "deadline_exceeded",
}


class E2bError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Told(NamedTuple):
    status: int
    message: str

    @property
    def connect_code(self) -> str:
        return _CONNECT_CODES.get(self.status, "failed_precondition")


def unsupported(what: str, remedy: str = "See docs/e2b.md for the differences from E2B.") -> E2bError:
    """Never a 404, which the SDKs take for a missing sandbox or file."""
    return E2bError(501, f"Workstead does not support {what}. {remedy}")


def no_sandbox(id: str) -> E2bError:
    return E2bError(404, f"The sandbox {id!r:.130} was not found. It was killed, or it timed out.")


def not_running(id: str) -> E2bError:
    """The SDKs look for the words "was not found"."""
    return E2bError(502, f"The sandbox {id!r:.130} was not found among those running. If it is paused, connect to it")


def told_of(error: BaseException, home: Path) -> Told:
    if isinstance(error, E2bError):
        told = Told(error.status, str(error))
        if line := this_request.get():
            line["error"] = told.connect_code
        return told
    status, failure = failure_of(error, home)
    # The SDKs answer a 404 or a 409 with False, as for `exists` and `pause`, so nothing else may have those.
    if status == 404 and failure.errno is None:
        status = 400
    elif status == 409:
        status = 400 if failure.errno else 412
    return Told(status, f"{failure.message}: {failure.path}" if failure.path else failure.message)
