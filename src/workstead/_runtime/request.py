"""What was asked for, checked once for every backend."""

import json
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

from workstead._egress.environment import NETWORK_ENVIRONMENT
from workstead._errors import InvalidArgumentError
from workstead._fs.paths import NAME_MAX

SOURCE_LIMIT = 64 << 20
_VARIABLE_LIMIT = 128 * 1024 - 1  # Linux's own, for one NAME=value
_ENVIRONMENT_LIMIT = 1 << 20
_SECRET_FILES_LIMIT = 1 << 20
_MOST_SECRET_FILES = 64

USER_PROGRAMS = "/home/agent/.local/bin"

# The same on every backend. Caches point at /tmp, so that they stay out of history.
ENVIRONMENT = {
    "HOME": "/home/agent",
    "LANG": "C.UTF-8",
    "LOGNAME": "agent",
    "PATH": f"{USER_PROGRAMS}:/opt/workstead/git/bin:/usr/local/bin:/usr/bin:/bin:/opt/workstead/bin:/usr/sbin:/sbin",
    "SHELL": "/bin/bash",
    "TZ": "UTC",
    "USER": "agent",
    "XDG_CACHE_HOME": "/tmp/.cache",
    "npm_config_cache": "/tmp/.cache/npm",
    "npm_config_update_notifier": "false",  # its check would be refused, and reported as if the command needed it
} | NETWORK_ENVIRONMENT
ON_A_TERMINAL = {"TERM": "xterm-256color"}


class Request(NamedTuple):
    source: str
    backend: str
    cwd: str
    env: dict[str, str]  # only what the caller gave
    args: Any
    timeout: float | None
    secret_files: tuple[tuple[str, bytes], ...] = ()

    @classmethod
    def checked(
        cls,
        source: str,
        backend: str,
        cwd: str,
        env: Mapping[str, str] | None,
        args: Any,
        timeout: float | None,
        secret_files: Mapping[str, str | bytes] | None = None,
    ) -> "Request":
        if not isinstance(source, str):
            raise InvalidArgumentError("A run's source is one string. For a list of arguments, use shlex.join().")
        if len(source) > SOURCE_LIMIT:
            raise InvalidArgumentError("A run's source is at most 64 MiB. Write large data with ws.fs instead.")
        _check_text(source, "A run's source")
        if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
            raise InvalidArgumentError(f"timeout is a positive number of seconds or None, not {timeout!r}.")
        if args is not None:
            try:
                args = json.loads(json.dumps(args, allow_nan=False))
            except (TypeError, ValueError) as error:
                raise InvalidArgumentError(f"args must be a JSON value: {error}.") from None
        files = () if secret_files is None else _checked_files(secret_files)
        timeout = None if timeout and timeout > sys.float_info.max else timeout
        return cls(source, backend, cwd, checked_environment(env or {}), args, timeout, files)

    def running(self, source: str) -> "Request":
        """The same request, with another source."""
        return self._replace(source=self.checked(source, self.backend, self.cwd, None, None, None).source)


def _checked_files(files: Mapping[str, str | bytes]) -> tuple[tuple[str, bytes], ...]:
    if not isinstance(files, Mapping) or not all(isinstance(data, str | bytes) for data in files.values()):
        raise InvalidArgumentError("secret_files maps file names to their text or bytes, as in {'token': '...'}.")
    for name in files:
        is_plain = isinstance(name, str) and name.isprintable() and "/" not in name and name not in ("", ".", "..")
        if not is_plain or len(name.encode()) > NAME_MAX:
            raise InvalidArgumentError(f"{name!r:.100} cannot name a secret file. Give a plain name, with no slash.")
    try:
        found = tuple((name, data.encode() if isinstance(data, str) else data) for name, data in files.items())
    except UnicodeEncodeError:
        raise InvalidArgumentError("A secret file's text is not valid Unicode. Give it as bytes.") from None
    if len(found) > _MOST_SECRET_FILES or sum(len(data) for _, data in found) > _SECRET_FILES_LIMIT:
        raise InvalidArgumentError(f"secret_files takes up to {_MOST_SECRET_FILES} files and 1 MiB in all.")
    return found


def checked_environment(env: Mapping[str, str]) -> dict[str, str]:
    if not isinstance(env, Mapping):
        raise InvalidArgumentError("env maps names to values, as in {'CI': 'true'}.")
    total = 0
    for name, value in env.items():
        if not isinstance(name, str) or not isinstance(value, str) or not name or "=" in name:
            raise InvalidArgumentError(f"env maps names without '=' to strings; the entry {name!r} does not.")
        size = _check_text(f"{name}={value}", f"The variable {name:.100}")
        total += size
        if size > _VARIABLE_LIMIT or total > _ENVIRONMENT_LIMIT:
            raise InvalidArgumentError(f"{name:.100} is too large: env takes 128 KiB a variable and 1 MiB in all.")
    return dict(env)


def _check_text(text: str, what: str) -> int:
    if "\0" in text:
        raise InvalidArgumentError(f"{what} cannot contain a NUL character.")
    try:
        return len(text.encode("utf-8", "surrogateescape"))
    except UnicodeEncodeError:
        raise InvalidArgumentError(f"{what} is not valid Unicode.") from None
