"""Limits under gVisor. The host's cgroups hold all of it, its kernel included, and that kernel counts the processes."""

import re
import socket
import weakref
from contextlib import suppress

from workstead.backends._container.gvisor.questions import ask
from workstead.backends._container.limits import Limiter, Limits

# The host's limit is only a backstop, since gVisor crashes if it is refused a thread.
_HOST_TASKS_EACH, _HOST_TASKS_OWN, _MOST_HOST_TASKS = 4, 1024, 4 << 20
_KERNEL_BYTES = 48 << 20
_NO_PROCESS = re.compile(rb"can't start new thread|pthread_create|fork: (retry: )?Resource temporarily|[Cc]annot fork")


class GvisorLimiter(Limiter):
    def __init__(self, asked: Limits, control: socket.socket) -> None:
        super().__init__(asked)
        self._control = control
        # The supervisor kills a hog at this size, which leaves room for gVisor, and for growth between two looks.
        self.for_commands = self.memory - _KERNEL_BYTES - self.memory // 16
        self._tally: socket.socket | None = None
        self._hogs_killed = 0

    def open_tally(self) -> tuple[socket.socket, socket.socket]:
        """Our end, and the one on which the supervisor is to write a byte for each hog."""
        self._tally, theirs = socket.socketpair()
        weakref.finalize(self, self._tally.close)
        return self._tally, theirs

    def _host_tasks(self) -> int:
        return min(self.pids * _HOST_TASKS_EACH + _HOST_TASKS_OWN, _MOST_HOST_TASKS)

    def _is_counted(self) -> bool:
        return False

    def _memory_kills(self) -> int:
        with suppress(OSError):
            self._hogs_killed += len(self._tally.recv(4096, socket.MSG_DONTWAIT)) if self._tally else 0
        return self.groups.memory_kills() + self._hogs_killed

    def _limit_data(self) -> str:
        """gVisor keeps its programs' memory in a file, which no rlimit counts."""
        return f"{self.memory >> 20} MiB for the commands, by the supervisor's watch"

    def _limit_cores(self) -> str | None:
        """By now gVisor has many threads, which would not inherit an affinity."""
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

    def suspicions(self, stderr: bytes) -> list[str]:
        """gVisor keeps no count of the forks that it refuses, and a run may fail between two patrols."""
        if not _NO_PROCESS.search(stderr):
            return []
        return [f"A program may have met the container's process limit of {self.pids}, threads included."]
