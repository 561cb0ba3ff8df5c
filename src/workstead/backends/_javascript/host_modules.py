"""The functions behind `ws:` modules: Workstead's own, and the application's."""

import json
import re
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

from workstead._errors import Error
from workstead._runtime.job import Job
from workstead.backends import _callbacks
from workstead.backends._javascript.backend import OWN_MODULES, HostModules
from workstead.backends._line import Line

_LARGEST_EXACT = 2**53


class HostFunctions:
    def __init__(self, job: Job, line: Line, given: HostModules) -> None:
        self._job = job
        self._line = line
        self._given = given

    def names(self, module: str) -> tuple[list[str], bool]:
        """A module's functions, and whether they use the files and so must be called on the job's thread."""
        return (list(self._own[module]), True) if module in OWN_MODULES else (list(self._given[module]), False)

    def call_own(self, module: str, name: str, arguments: list[Any]) -> Any:
        return self._own[module][name](*arguments)

    def call_given(self, module: str, name: str, arguments: list[Any]) -> Any:
        try:
            answer = _callbacks.call(self._given[module][name], *arguments)
        except BaseException as error:  # even SystemExit, which must not end the application's own thread
            raise _ApplicationError(error) from None
        try:
            exact_json(answer, default=_allow_bytes)
        except (TypeError, ValueError, RecursionError) as error:
            raise TypeError(f"{name}() of {module} returned what JavaScript cannot be given: {error}.") from None
        return answer

    @cached_property
    def _own(self) -> Mapping[str, Mapping[str, Callable[..., Any]]]:
        from workstead.backends._javascript.own_modules import own_modules

        return own_modules(self._job, self._line.check_alive)


class _ApplicationError(Error):
    def __init__(self, error: BaseException) -> None:
        # An OSError's full text names a path on the host.
        text = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
        super().__init__(text or type(error).__name__)
        self.details = {"code": type(error).__name__}


def exact_json(value: object, default: Callable[[object], object] | None = None) -> str:
    """Raises ValueError for a number that JavaScript would read as another."""
    text = json.dumps(value, allow_nan=False, ensure_ascii=False, separators=(",", ":"), default=default)
    if re.search("[0-9]{16}", text):
        json.loads(text, parse_int=_check_exact)
    return text


def _check_exact(digits: str) -> None:
    if abs(int(digits)) > _LARGEST_EXACT:
        raise ValueError(f"the integer {digits:.40} is too large for a JavaScript number, so pass it as a string")


def _allow_bytes(value: object) -> None:
    if not isinstance(value, bytes | bytearray):
        raise TypeError(f"{type(value).__name__} is not a JSON value")
