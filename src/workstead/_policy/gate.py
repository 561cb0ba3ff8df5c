"""The application's own say in what happens."""

import sys
import threading
from collections.abc import Callable, Mapping
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self, TypeVar

_asking = ContextVar("asking", default=False)


@dataclass(frozen=True, kw_only=True)
class _Event:
    workspace: str
    actor: str | None
    run: str | None

    _rewritable: ClassVar[tuple[str, ...]] = ()

    def replace(self, **changes: Any) -> Self:
        """The same event with some fields changed. A gate returns it to have that done instead."""
        return replace(self, **changes)


@dataclass(frozen=True, kw_only=True)
class FileEvent(_Event):
    """A file is about to be read, or a change to one is about to be saved."""

    op: Literal["read", "write", "delete"]
    path: str  # absolute, with no links in it; or `artifact://NAME`
    size: int

    kind: ClassVar[Literal["file"]] = "file"


@dataclass(frozen=True, kw_only=True)
class RunEvent(_Event):
    """A run is about to start on `backend`. `source` can be rewritten."""

    source: str
    backend: str
    cwd: str

    kind: ClassVar[Literal["run"]] = "run"
    _rewritable = ("source",)


@dataclass(frozen=True, kw_only=True)
class NetworkEvent(_Event):
    """A request that the egress rules allow is about to leave. Its three fields can be rewritten.

    Secrets are still placeholders, and a rewritten request must pass the rules too.
    """

    method: str
    url: str
    headers: Mapping[str, str]  # names in lower case

    kind: ClassVar[Literal["network"]] = "network"
    _rewritable = ("method", "url", "headers")


Event = FileEvent | RunEvent | NetworkEvent
GateFunction = Callable[[Event], Event | str | bool | None]
_E = TypeVar("_E", FileEvent, RunEvent, NetworkEvent)


class GateRefusedError(Exception):
    """The message is the reason, and is for the agent."""


def inside_gate() -> bool:
    """A gate may look at the workspace, and is not asked about that."""
    return _asking.get()


class Gate:
    def __init__(self, function: GateFunction | None, workspace: str, actor: str | None) -> None:
        self.function = function
        self._workspace = workspace
        self._actor = actor

    @property
    def present(self) -> bool:
        return self.function is not None and not _asking.get()

    def ask(self, kind: type[_E], run: str | None, give_up: Callable[[], bool] | None = None, **fields: Any) -> _E:
        """The event as it may happen. Raises `GateRefusedError`.

        A gate may wait for a person, so hold no lock that others need. With `give_up` it is asked on another thread,
        and the answer is no as soon as that comes true.
        """
        event = kind(workspace=self._workspace, actor=self._actor, run=run, **fields)
        if not self.present:
            return event
        answer = copy_context().run(self._call, event) if give_up is None else self._await(event, give_up)
        if answer is None or answer is True:
            return event
        if answer is False or isinstance(answer, str):
            raise GateRefusedError(answer or "it gave no reason")
        if isinstance(answer, kind) and _is_rewrite(event, answer):
            return answer
        raise self._failure(f"it returned {answer!r:.200}, which is no answer to a {event.kind} event")

    def _call(self, event: Event) -> object:
        assert self.function is not None
        _asking.set(True)
        try:
            return self.function(event)
        except Exception:
            raise self._failure("it raised") from None

    def _await(self, event: Event, give_up: Callable[[], bool]) -> object:
        answers: list[object] = []
        context = copy_context()

        def work() -> None:
            try:
                answers.append(context.run(self._call, event))
            except GateRefusedError as refusal:
                answers.append(str(refusal))

        thread = threading.Thread(target=work, name="workstead-gate", daemon=True)
        thread.start()
        while thread.is_alive():
            thread.join(0.02)
            if not answers and give_up():
                return "it had not answered when the run ended"
        return answers[0] if answers else False

    def _failure(self, how: str) -> GateRefusedError:
        """What went wrong is for the application alone, since it may name the host's files."""
        import logging

        logging.getLogger("workstead").error(
            "The gate of %s said no: %s.", self._workspace, how, exc_info=sys.exception()
        )
        return GateRefusedError("it failed, which counts as no")


def _is_rewrite(event: _Event, answer: _Event) -> bool:
    for name in event._rewritable:
        value = getattr(answer, name)
        texts = [*value, *value.values()] if name == "headers" and isinstance(value, Mapping) else [value]
        if (name == "headers") != isinstance(value, Mapping) or not all(isinstance(text, str) for text in texts):
            return False
    return replace(answer, **{name: getattr(event, name) for name in event._rewritable}) == event
