"""Methods that travel as they are, made from the local ones, so that there are no twins to keep in step."""

import functools
import inspect
import math
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, TypeVar, get_args

from workstead._errors import InvalidArgumentError
from workstead._fs.changes import Change
from workstead._fs.paths import to_bytes, to_text
from workstead._history import Step
from workstead._history.history import _checked as point_of
from workstead._remote.link import Link, segment
from workstead._wire.calls import CALLS, class_of, hints_of
from workstead._wire.values import decode

_Class = TypeVar("_Class", bound=type)

_NUMBERS = (int, float, int | None, float | None)
_POINTS = ("step", "id_or_label", "since", "until", "before")  # history checks these only once it has its database


class Part:
    """Comes before the local class among the bases, none of whose own state it has."""

    _query: Mapping[str, str | None] = {}

    def __init__(self, link: Link) -> None:
        self._link = link


def forwarding(part: str) -> Callable[[_Class], _Class]:
    def add_methods(remote: _Class) -> _Class:
        for name, need in CALLS[part].items():
            setattr(remote, name, _forwarded(part, name, repeatable=need == "read"))
        return remote

    return add_methods


class _ReachedForState(BaseException):
    pass


@functools.cache
def _hollow(local: type) -> Any:
    def reach(self: object, name: str) -> None:
        raise _ReachedForState

    return object.__new__(type(local.__name__, (local,), {"__getattr__": reach}))


def check_as_locally(local: type, name: str, /, *args: Any, **kwargs: Any) -> None:
    """Run the local method on an object that has no state, until it reaches for some. Its checks come before that."""
    with suppress(_ReachedForState):
        getattr(_hollow(local), name)(*args, **kwargs)


def _forwarded(part: str, name: str, *, repeatable: bool) -> Callable[..., Any]:
    method = getattr(local := class_of(part), name)
    signature = inspect.signature(method)

    @functools.wraps(method)
    def call(self: Part, /, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = tuple(map(_reusable, args)), {key: _reusable(value) for key, value in kwargs.items()}
        check_as_locally(local, name, *args, **kwargs)
        hints, given = hints_of(method), list(signature.bind(self, *args, **kwargs).arguments.items())[1:]
        body = {key: _argument(part, key, hints[key], value) for key, value in given if value is not ...}
        answer = self._link.ask("POST", f"/{part}/{name}", body, query=self._query, repeatable=repeatable)
        if hints["return"] == list[Step]:
            return [_step(self._link, each) for each in answer]
        return _step(self._link, answer) if hints["return"] is Step else decode(hints["return"], answer)

    return call


def _reusable(value: Any) -> Any:
    return list(value) if isinstance(value, Iterator) else value


def _argument(part: str, name: str, hint: Any, value: Any) -> Any:
    if hint is bool:
        return bool(value)
    if hint in _NUMBERS and isinstance(value, str | bytes):  # the server would take most for numbers
        raise InvalidArgumentError(f"{name} is a number, not {value!r:.80}.")
    if part == "history" and name in _POINTS and value is not None:
        return point_of(value)
    if part == "artifacts" and name == "name":
        from workstead._git.artifacts.project import checked_name

        return checked_name(value)
    if bytes in get_args(hint):
        return to_text(to_bytes(value))
    return None if name == "ttl" and value == math.inf else plain(name, value)


def plain(name: str, value: Any) -> Any:
    """As JSON can hold it."""
    if isinstance(value, float) and not math.isfinite(value):
        raise InvalidArgumentError(f"{name} is a finite number, not {value}.")
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, bytes | os.PathLike):
        return to_text(to_bytes(value))
    if isinstance(value, Mapping):
        return {plain(name, key): plain(name, item) for key, item in value.items()}
    if callable(value):
        raise InvalidArgumentError(f"{name} is a function, which cannot be sent to a server. Give its value instead.")
    try:
        return [plain(name, item) for item in value]
    except TypeError:
        raise InvalidArgumentError(f"{name} cannot take a {type(value).__name__}. See its type hint.") from None


def _step(link: Link, data: dict[str, Any]) -> Step:
    def changes() -> Any:
        return decode(list[Change], link.ask("GET", f"/history/steps/{segment(data['id'])}/changes"))

    step: Step = decode(Step, data, _read_changes=changes)
    return step
