"""Limits under gVisor. The host's cgroups hold all of it, its kernel included, and that kernel counts the processes."""

import socket

from workstead.backends._container.gvisor.questions import ask
from workstead.backends._container.limits import Events, Limiter, Limits

# The host's limit is only a backstop, since gVisor crashes if it is refused a thread.
_HOST_TASKS_EACH, _HOST_TASKS_OWN, _MOST_HOST_TASKS = 4, 1024, 4 << 20


class GvisorLimiter(Limiter):
    def __init__(self, asked: Limits, control: socket.socket) -> None:
        super().__init__(asked)
        self._control = control

    def _host_tasks(self) -> int:
        return min(self.pids * _HOST_TASKS_EACH + _HOST_TASKS_OWN, _MOST_HOST_TASKS)

    def _is_counted(self) -> bool:
        return False

    def _limit_data(self) -> str | None:
        """gVisor keeps its programs' memory in a file, which no rlimit counts."""
        return None

    def _limit_cores(self) -> str | None:
        """By now gVisor has threads of its own, and would undo an affinity as it made more."""
        return None

    def _limit_processes(self) -> str | None:
        """The supervisor has set it."""
        return f"{self.pids} processes and threads, by gVisor"

    def _tasks(self) -> int:
        return ask(self._control, b"count")

    def _kill_largest_run(self) -> None:
        ask(self._control, b"cull")

    def _rank_for_memory_kills(self) -> None:
        """The host cannot tell one command's processes from another's."""

    def notices(self, before: Events, now: Events) -> list[str]:
        said = super().notices(before, now)
        if now.memory_kills > before.memory_kills:
            said.append("Under gVisor that limit counts its kernel too, and a kill for memory may end every process.")
        return said
