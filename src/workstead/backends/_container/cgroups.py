"""A container's control groups, version 1 or 2, made only beneath this process's own."""

import errno
import os
import re
import threading
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from workstead.backends._container import processes

CONTROLLERS = ("memory", "cpu", "pids")
_NAME = re.compile(r"workstead-(\d+)-[0-9a-f]{12}")  # with the time at which it was made
_OWN_LEAF = "workstead-host"
_STALE_SECONDS = 60  # a group is empty for a moment while its container starts
_PERIOD = 100_000  # microseconds
_finding = threading.Lock()


class Parent(NamedTuple):
    folder: Path
    version: int


def own_parents() -> dict[str, Parent]:
    with _finding:
        return _own_parents()


@cache
def _own_parents() -> dict[str, Parent]:
    try:
        membership, mounts = (os.fsdecode(Path("/proc/self", name).read_bytes()) for name in ("cgroup", "mountinfo"))
    except OSError:
        return {}
    return find_parents(membership, mounts)


def find_parents(membership: str, mounts: str) -> dict[str, Parent]:
    """Where a group can be made for each controller, given the text of `/proc/self/cgroup` and `mountinfo`."""
    own: dict[str, Path] = {}
    for line in membership.splitlines():
        _, names, path = line.split(":", 2)
        own |= dict.fromkeys(names.split(","), Path(path))  # version 2's has no name
    parents: dict[str, Parent] = {}
    for line in mounts.splitlines():
        place, _, source = (part.split(" ") for part in line.partition(" - "))
        if source[0] not in ("cgroup", "cgroup2"):
            continue
        root, point = (re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), field) for field in place[3:5])
        for name in [""] if source[0] == "cgroup2" else set(CONTROLLERS).intersection(source[2].split(",")):
            if name in own and own[name].is_relative_to(root) and ".." not in own[name].parts:
                folder = Path(point, own[name].relative_to(root))
                if os.access(folder, os.W_OK):
                    parents |= {name: Parent(folder, 1)} if name else dict.fromkeys(_enable(folder), Parent(folder, 2))
    for folder, _ in set(parents.values()):
        _sweep(folder)
    return parents


def _enable(folder: Path) -> list[str]:
    """Version 2 gives controllers only to the children of a group that has no process itself, or of the root.

    So we step down into a leaf, but only if the group holds nothing but this process and what it has started.
    """
    try:
        offered = [name for name in CONTROLLERS if name in (folder / "cgroup.controllers").read_text().split()]
        if not set(offered) <= set((folder / "cgroup.subtree_control").read_text().split()):
            if (folder / "cgroup.type").exists():  # the root has none
                members = set(map(int, (folder / "cgroup.procs").read_text().split()))
                if not members <= {os.getpid(), *processes.commands(os.getpid())}:
                    return []
                (folder / _OWN_LEAF).mkdir(exist_ok=True)
                for pid in members:
                    with suppress(ProcessLookupError):
                        (folder / _OWN_LEAF / "cgroup.procs").write_text(str(pid))
            (folder / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in offered))
    except OSError:
        return []
    return offered


def _sweep(folder: Path) -> None:
    """For an owner that was killed along with its undertaker. The kernel refuses to remove a group that is in use."""
    with suppress(OSError):
        for name in os.listdir(folder):
            if (match := _NAME.fullmatch(name)) and time.time() - int(match[1]) > _STALE_SECONDS:
                with suppress(OSError):
                    (folder / name).rmdir()


class Groups:
    def __init__(self, parents: dict[str, Parent]) -> None:
        name = f"workstead-{int(time.time())}-{os.urandom(6).hex()}"
        self.versions = {controller: parent.version for controller, parent in parents.items()}  # of those that work
        self._folder_of = {controller: parent.folder / name for controller, parent in parents.items()}
        self.folders = sorted(set(self._folder_of.values()))

    def make(self, memory: int, cpus: float | None, pids: int) -> list[Path]:
        """Returns the files in which a process writes 0 to join.

        In version 1 that moves one thread, itself, which spares it a wait of some 10 ms for a lock on all processes.
        """
        quota = round(cpus * _PERIOD) if cpus else None
        settings: dict[tuple[str, int], dict[str, object]] = {
            ("memory", 1): {"memory.limit_in_bytes": memory},
            ("memory", 2): {"memory.max": memory},
            ("cpu", 1): {"cpu.cfs_period_us": _PERIOD, "cpu.cfs_quota_us": quota} if quota else {},
            ("cpu", 2): {"cpu.max": f"{quota} {_PERIOD}"} if quota else {},
            ("pids", 1): {"pids.max": pids},
            ("pids", 2): {"pids.max": pids},
        }
        # Not every kernel has these. They keep a hog out of swap, and have it killed where a parent would pause it.
        extras: dict[tuple[str, int], dict[str, object]] = {
            ("memory", 1): {"memory.memsw.limit_in_bytes": memory, "memory.oom_control": 0},
            ("memory", 2): {"memory.swap.max": 0},
        }
        doors = set()
        for controller, version in list(self.versions.items()):
            folder = self._folder_of[controller]
            try:
                folder.mkdir(exist_ok=True)
                for name, value in settings[controller, version].items():
                    (folder / name).write_bytes(str(value).encode())
            except OSError:
                del self.versions[controller]
                continue
            for name, value in extras.get((controller, version), {}).items():
                with suppress(OSError):
                    (folder / name).write_bytes(str(value).encode())
            doors.add(folder / ("tasks" if version == 1 else "cgroup.procs"))
        return sorted(doors)

    def confirm(self) -> None:
        """Forget any group that the container failed to join."""
        self.versions = {name: version for name, version in self.versions.items() if self._read(name, "cgroup.procs")}

    def memory_kills(self) -> int:
        events = "memory.oom_control" if self.versions.get("memory") == 1 else "memory.events"
        return _count(self._read("memory", events), b"oom_kill")

    def refused_forks(self) -> int:
        return _count(self._read("pids", "pids.events"), b"max")

    def tasks(self) -> int:
        return int(self._read("pids", "pids.current") or 0)

    def remove(self) -> None:
        self.versions = {}
        for folder in self.folders:
            for _ in range(200):
                try:
                    folder.rmdir()
                except OSError as error:
                    if error.errno == errno.EBUSY:  # its last processes are still on their way out
                        time.sleep(0.005)
                        continue
                break

    def _read(self, controller: str, name: str) -> bytes:
        if controller in self.versions:
            with suppress(OSError), open(f"{self._folder_of[controller]}/{name}", "rb", buffering=0) as file:
                return file.read(4096)
        return b""


def _count(text: bytes, key: bytes) -> int:
    words = text.split()
    return int(words[words.index(key) + 1]) if key in words else 0
