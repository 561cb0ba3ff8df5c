"""Hold one container to its memory, CPU and process limits, by the best means at hand, and say when it meets them."""

import math
import os
import re
import resource
import threading
from pathlib import Path
from typing import NamedTuple

from workstead._errors import UnavailableError
from workstead.backends._container import cgroups, processes

DEFAULT_PIDS = 4096
_OWN_PROCESSES = 2  # bubblewrap and process 1
_PROCESS_1_BYTES = 16 << 20
_COMMAND_OOM_SCORE = 500  # as the supervisor sets it, in thousandths of the memory limit
_NO_MEMORY = re.compile(
    rb"MemoryError|Cannot allocate memory|cannot allocate \d|[Oo]ut of memory|memory exhausted|bad_alloc|"
    rb"memory allocation of \d|can't start new thread|pthread_create|ReserveShadowMemoryRange"
)
GET_CGROUPS = "Run where cgroups can be made, as under `systemd-run --user --scope -p Delegate=yes`"


class Limits(NamedTuple):
    """As they were asked for. None means the default."""

    memory: int | None = None
    cpus: float | None = None
    pids: int | None = None


class Events(NamedTuple):
    memory_kills: int = 0
    refused_forks: int = 0
    bombs_killed: int = 0


def default_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2


class Limiter:
    def __init__(self, asked: Limits) -> None:
        self._asked = asked
        self.memory = asked.memory or default_memory()
        self.pids = asked.pids or DEFAULT_PIDS
        self.groups = cgroups.Groups(cgroups.own_parents())
        self.in_force: dict[str, str | None] = {}  # each limit in words, or None if there is no means to enforce it
        self._init = 0
        self._lock = threading.Lock()
        self._events = Events()
        self._refused_at_last_look = 0
        self._kills_at_last_command = 0
        self._strikes = 0

    def prepare(self) -> list[Path]:
        return self.groups.make(self.memory, self._asked.cpus, self._host_tasks())

    def _host_tasks(self) -> int:
        return self.pids + _OWN_PROCESSES

    def _is_counted(self) -> bool:
        """Whether a cgroup counts the commands' processes, and the forks that it refuses them."""
        return "pids" in self.groups.versions

    def bind(self, init: int) -> None:
        """Before the first command. What no cgroup holds is set on process 1, from which every command inherits it."""
        self._init = init
        self.groups.confirm()
        by = {name: f"by cgroup v{version}" for name, version in self.groups.versions.items()}
        cpus = f"{self._asked.cpus:g} CPUs" if self._asked.cpus else "a fair share"
        self.in_force = {
            "memory": f"{_size(self.memory)}, {by['memory']}" if "memory" in by else self._limit_data(),
            "cpus": f"{cpus}, {by['cpu']}" if "cpu" in by else self._limit_cores(),
            "pids": f"{self.pids} processes and threads, {by['pids']}"
            if self._is_counted()
            else self._limit_processes(),
        }
        for name, value in self._asked._asdict().items():
            if value and not self.in_force[name]:
                raise UnavailableError(
                    f"The container's limit {name}={value} cannot be enforced here, so nothing was run. "
                    f"{GET_CGROUPS}, or leave {name} out."
                )

    def _limit_data(self) -> str:
        """Not RLIMIT_AS: node and the JVM reserve far more than they use. Sanitizers may lift the default."""
        _lower(self._init, resource.RLIMIT_DATA, self.memory, for_good=bool(self._asked.memory))
        return f"{_size(self.memory)} for each process, by rlimit"

    def _limit_cores(self) -> str | None:
        if not self._asked.cpus:
            return None
        cores = sorted(os.sched_getaffinity(self._init))
        first = self._init % len(cores)  # so that containers spread out
        chosen = (cores[first:] + cores[:first])[: math.ceil(self._asked.cpus)]
        os.sched_setaffinity(self._init, chosen)
        return f"{len(chosen)} of the cores, by affinity"

    def _limit_processes(self) -> str | None:
        """Before Linux 5.14 the count was of all the user's processes, wherever they were."""
        if os.getuid() == 0 or _kernel() < (5, 14):
            return None
        _lower(self._init, resource.RLIMIT_NPROC, self.pids + 1, for_good=True)
        return f"{self.pids} processes and threads, by rlimit"

    def caveats(self) -> list[str]:
        """For each limit that was asked for by name, and is looser than that."""
        return [
            f"No cgroup could be made here, so the limit {name}={value} is held only as {self.in_force[name]}."
            for name, controller, value in (("memory", "memory", self._asked.memory), ("cpus", "cpu", self._asked.cpus))
            if value and self.in_force.get(name) and "cgroup" not in str(self.in_force[name])
        ]

    def events(self) -> Events:
        with self._lock:
            kills, refused, bombs = self._events
            self._events = Events(max(kills, self._memory_kills()), max(refused, self.groups.refused_forks()), bombs)
            return self._events

    def _memory_kills(self) -> int:
        return self.groups.memory_kills()

    def notices(self, before: Events, now: Events) -> list[str]:
        said = []
        if kills := now.memory_kills - before.memory_kills:
            victims = "a process was" if kills == 1 else f"{kills} processes were"
            said.append(
                f"Out of memory: {victims} killed. The container's memory limit is {_size(self.memory)}, "
                "files in /dev/shm included."
            )
        reached = f"The container reached its process limit of {self.pids}, threads included"
        if now.bombs_killed > before.bombs_killed:
            said.append(f"{reached}. The command that had the most was killed, with all that it started.")
        elif now.refused_forks > before.refused_forks:
            said.append(f"{reached}, so some could not start.")
        return said

    def suspicions(self, stderr: bytes) -> list[str]:
        """For a run that failed. An rlimit keeps no count, so there is only the program's word to go by."""
        if not (str(self.in_force.get("memory")).endswith("rlimit") and _NO_MEMORY.search(stderr)):
            return []
        remedy = "" if self._asked.memory else " To lift it, start the command with `ulimit -d unlimited;`."
        return [
            f"A program may have met the container's memory limit, {_size(self.memory)} for each process. "
            f"Memory that is only reserved counts too, such as each thread's stack.{remedy}"
        ]

    def make_room(self) -> None:
        """For a new command, among processes that are there already.

        Process 1 takes on its commands' OOM score for the moment in which it starts one. So where memory has been
        running out, those already there are ranked above that by more than its size.
        """
        self.patrol(making_room=True)
        if (kills := self.events().memory_kills) > self._kills_at_last_command:
            self._kills_at_last_command = kills
            self._rank_for_memory_kills()

    def _rank_for_memory_kills(self) -> None:
        margin = math.ceil(1000 * _PROCESS_1_BYTES / self.memory)
        processes.set_oom_score(self._init, _COMMAND_OOM_SCORE + margin)

    def patrol(self, *, making_room: bool = False) -> None:
        """Kill a run's processes if they go on pressing against the limit, or leave no room for a new command."""
        if not self.in_force.get("pids"):
            return
        is_counted, tasks = self._is_counted(), self._tasks()
        is_full = tasks >= self.pids - (1 if making_room or is_counted else 0)
        crowded = 0.9 if making_room else 0.5  # one look is weaker evidence than several
        refused = self.events().refused_forks
        with self._lock:
            if is_full and not is_counted and not self._strikes:  # an rlimit keeps no count of its refusals
                self._events = self._events._replace(refused_forks=refused + 1)
            was_refused = refused > self._refused_at_last_look and tasks > self.pids * crowded
            # A run may use all that it was given. Only a refusal shows that it wants more.
            is_pressing = was_refused or (is_full and (making_room or self._strikes > 0 or not is_counted))
            self._refused_at_last_look, self._strikes = refused, self._strikes + 1 if is_pressing else 0
            if not (is_pressing and (making_room or self._strikes >= 4)):
                return
            self._strikes = 0
            self._events = self._events._replace(bombs_killed=self._events.bombs_killed + 1)
            self._kill_largest_run()

    def _tasks(self) -> int:
        return self.groups.tasks() - _OWN_PROCESSES if self._is_counted() else processes.tasks(self._init)

    def _kill_largest_run(self) -> None:
        processes.kill_largest_run(self._init)


def _lower(pid: int, kind: int, most: int, *, for_good: bool) -> None:
    soft, hard = resource.prlimit(pid, kind)
    soft = most if soft == resource.RLIM_INFINITY else min(soft, most)
    resource.prlimit(pid, kind, (soft, soft if for_good else hard))


def _kernel() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))


def _size(size: int) -> str:
    return f"{size / (1 << 30):.1f} GiB" if size >= 1 << 30 else f"{size >> 20} MiB"
