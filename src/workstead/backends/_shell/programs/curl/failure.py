"""curl's exit codes, for what can go wrong here."""

from workstead._egress.client import RefusedError, RequestError

USAGE, UNRESOLVED, UNREACHABLE, HTTP_ERROR, WRITE_ERROR, READ_ERROR, TIMED_OUT = 2, 6, 7, 22, 23, 26, 28

_CODES = {
    "scheme": 1,
    "request": USAGE,
    "url": 3,
    "unresolved": UNRESOLVED,
    "denied": UNREACHABLE,
    "unreachable": UNREACHABLE,
    "malformed": 8,
    "partial": 18,
    "timeout": TIMED_OUT,
    "redirects": 47,
    "empty": 52,
    "tls": 60,
    "encoding": 61,
}
_ELSEWHERE = "The container backend has real curl."


class CurlError(Exception):
    """One that `is_ours` is not real curl's own, so `-s` does not hide it."""

    def __init__(self, code: int, message: str, *, is_ours: bool = False, is_final: bool = False) -> None:
        super().__init__(message)
        self.code = code
        self.is_ours = is_ours
        self.is_final = is_final  # trying again would be pointless


def from_request(error: RequestError) -> CurlError:
    is_final = error.kind in ("denied", "scheme", "request")
    message = f"{error}. {_ELSEWHERE}" if error.kind in ("scheme", "request") else str(error)
    code = TIMED_OUT if error.kind == "unreachable" and "timed out" in message else _CODES.get(error.kind, UNREACHABLE)
    return CurlError(code, message, is_ours=is_final or isinstance(error, RefusedError), is_final=is_final)


def from_file(code: int, path: str, error: OSError) -> CurlError:
    verb = "read" if code == READ_ERROR else "write"
    return CurlError(code, f"Failed to {verb} {path}: {error.strerror}", is_ours=True, is_final=True)


def unsupported(what: str) -> CurlError:
    return misused(f"{what} is not supported in the shell isolate. {_ELSEWHERE}")


def misused(message: str) -> CurlError:
    return CurlError(USAGE, message, is_ours=True, is_final=True)
