"""Workstead's own errors. File errors are the built-in `OSError` subclasses instead."""

import errno
import os


class Error(Exception):
    """The base of every error that is not a file error. The message says what to do next."""


class InvalidArgumentError(Error, ValueError):
    """A name, option or input that cannot be used."""


class NotFoundError(Error, LookupError):
    """No workspace, backend, run, step, snapshot or template goes by that name."""


class ClosedError(Error):
    """The workspace, or the run's input, has been closed."""


class AccessError(Error):
    """A server does not accept the token, or the token does not allow the call."""


class BusyError(Error):
    """Something else is using what the call needs."""


class ConflictError(Error):
    """Later steps changed the same files. `paths` names them."""

    def __init__(self, message: str, paths: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.paths = paths


class FormatError(Error):
    """A database is damaged, is not Workstead's, or comes from a newer version."""


class UnavailableError(Error):
    """A backend cannot run on this machine, or a source of files cannot be reached."""


class UnconfirmedError(UnavailableError, OSError):
    """A fleet's bucket did not confirm a change. Whatever cleans up after a failed disk does so after this too."""

    ERRNO = errno.ENOLINK

    def __init__(self, message: str, code: str = "bucket_unreachable") -> None:
        super().__init__(self.ERRNO, message)
        self._code = code

    def __str__(self) -> str:
        return str(self.strerror)


class GitError(Error):
    """A git command failed, and changed nothing."""


def file_error(code: int, path: str | bytes | None = None, detail: str | None = None) -> OSError:
    """The `OSError` subclass for an errno, naming a path as the agent knows it."""
    message = os.strerror(code) if detail is None else f"{os.strerror(code)} ({detail})"
    if path is None:
        return OSError(code, message)
    return OSError(code, message, path if isinstance(path, str) else path.decode("utf-8", "surrogateescape"))
