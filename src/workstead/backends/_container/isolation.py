"""The seam between a `Sandbox` and the level of isolation that builds its walls."""

import socket
import subprocess
from typing import Protocol

from workstead._errors import UnavailableError
from workstead._runtime.records import StepRecord
from workstead.backends._container.limits import Limiter, Limits
from workstead.backends._container.namespaces import Namespaces
from workstead.backends._container.walls import Harness, Walls


class Isolation(Protocol):
    """One for each container. Whatever it starts must speak the supervisor's protocol on the control socket."""

    @property
    def limiter(self) -> Limiter: ...

    @property
    def works_when_idle(self) -> bool:
        """Whether it has host processes that use CPU time and are never waited for, such as a kernel of its own."""

    def launch(self, walls: Walls, harness: Harness) -> "subprocess.Popen[bytes]":
        """Start it, and write to `harness.info` the `child-pid` of the host process whose death ends it all."""

    def explain_failure(self, stderr: str, walls: Walls) -> UnavailableError: ...

    def bind(self, init: int, ownership: int) -> None:
        """The supervisor is ready. Put the limits in force, and have it hold the lock `ownership` for life."""

    def prepare_streams(self, descriptors: list[int]) -> None:
        """A run's descriptors are about to go in."""

    def notices(self, ended: StepRecord) -> list[str]:
        """Where a run may have got another answer than Linux would give."""

    def freeze(self) -> None:
        """Stop every process but the supervisor."""

    def thaw(self) -> None:
        """Continue those that `freeze` stopped."""

    def connect(self, port: int) -> socket.socket | None:
        """To the container's own loopback. None if nothing listens there."""


def isolation_for(name: str, limits: Limits, control: socket.socket) -> Isolation:
    if name == "namespaces":
        return Namespaces(limits, control)
    if name == "gvisor":
        from workstead.backends._container.gvisor.level import Gvisor

        return Gvisor(limits, control)
    raise UnavailableError(f"This version of Workstead has no isolation level {name!r}. Upgrade it.")
