"""Paths as E2B resolves them: from the home, and by their text alone."""

import posixpath

from workstead._fs.paths import USER_HOME, to_text
from workstead._server.e2b.failures import E2bError

HOME = to_text(USER_HOME)


def absolute(path: str) -> str:
    if path.startswith("~"):
        if path[1:2] not in ("", "/"):
            raise E2bError(
                400, f"{path!r:.200} names another user's home. For a name that begins with ~, put ./ first."
            )
        path = HOME + path[1:]
    return "/" + posixpath.normpath(posixpath.join(HOME, path)).lstrip("/")


def shown(path: bytes) -> str:
    """Protocol buffers hold only UTF-8."""
    return path.decode(errors="replace")
