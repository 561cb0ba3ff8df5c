"""Workspaces for adapters that are never told when their user has finished."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import workstead
from workstead._errors import InvalidArgumentError
from workstead._host.timers import Timer
from workstead.integrations._place import Place

_MOST_IDLE = 64  # each holds descriptors


def borrowed(workspace: Any, options: dict[str, Any]) -> workstead.Workspace:
    """The blocking side of a workspace that the caller opened, and will close."""
    if options:
        raise InvalidArgumentError(f"The workspace is already open. Give {next(iter(options))!r} to workstead.open.")
    blocking: workstead.Workspace = getattr(workspace, "_blocking", workspace)
    if not (hasattr(blocking, "fs") and hasattr(blocking, "runtime")):
        raise InvalidArgumentError(f"Give an open workspace or its name, not {type(workspace).__name__}.")
    return blocking


@dataclass
class _Loan:
    opening: threading.Lock = field(default_factory=threading.Lock)
    workspace: workstead.Workspace | None = None
    users: int = 0
    timer: Timer | None = None


class Lender:
    """Opens a workspace for its first user, and closes it `linger` seconds after its last."""

    def __init__(self, place: Place, linger: float = 0) -> None:
        self.place = place
        self._linger = linger
        self._loans: dict[str, _Loan] = {}  # the least recently returned first
        self._lock = threading.RLock()  # the garbage collector may close a file, and so end a loan, at any time

    @contextmanager
    def lend(self, name: str, *, create: bool) -> Iterator[workstead.Workspace]:
        with self._lock:
            loan = self._loans.setdefault(name, _Loan())
            loan.users += 1
            if loan.timer:
                loan.timer.cancel()
        try:
            with loan.opening:
                if loan.workspace is None:
                    loan.workspace = self.place.open(name) if create else self.place.open(name, create=False)
            yield loan.workspace
        finally:
            self._take_back(name, loan)

    def close(self, only: str | None = None) -> None:
        """At once, whoever is using them. A later loan opens its workspace again."""
        with self._lock:
            loans = [self._loans.pop(name) for name in list(self._loans) if only in (None, name)]
        for loan in loans:
            _end(loan)

    def _take_back(self, name: str, loan: _Loan) -> None:
        with self._lock:
            loan.users -= 1
            if loan.users or self._loans.get(name) is not loan:
                return
            surplus = [name]
            if self._linger and loan.workspace:
                self._loans[name] = self._loans.pop(name)
                loan.timer = Timer(self._linger, lambda: self._close_if_idle(name))
                surplus = [other for other, each in self._loans.items() if not each.users][:-_MOST_IDLE]
        for other in surplus:
            self._close_if_idle(other)

    def _close_if_idle(self, name: str) -> None:
        with self._lock:
            if (loan := self._loans.get(name)) is None or loan.users:
                return
            del self._loans[name]
        _end(loan)


def _end(loan: _Loan) -> None:
    if loan.timer:
        loan.timer.cancel()
    with loan.opening:
        if loan.workspace:
            loan.workspace.close()
