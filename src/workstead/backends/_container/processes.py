"""What the host's `/proc` says of a container's processes. Any of them may end while it is being read."""

import os
import re
import resource
import signal
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from workstead.backends._container.descriptors import open_process, signal_process

_STOP_SECONDS = 0.2
_KILL_SECONDS = 5.0
_RLIMIT_LOCKS = 10  # with which the supervisor marks each run's processes
_SHARED_MAPPING = re.compile(rb"^\S+ .w.s \S+ \S+ (\d+)", re.MULTILINE)  # in /proc/PID/maps, with its inode
_ANY_SHARED_MAPPING = re.compile(rb"^\S+ ...s \S+ \S+ (\d+)", re.MULTILINE)


def mapped_inodes(init: int) -> set[int]:
    found: set[int] = set()
    for process in _beneath(init):
        with suppress(OSError):
            found.update(map(int, _SHARED_MAPPING.findall((process / "maps").read_bytes())))
    return found


def held_inodes(init: int) -> set[int]:
    """Of every file that is open, or in a shared mapping, whether or not it can be written just now."""
    found: set[int] = set()
    for process in _beneath(init):
        with suppress(OSError):
            found.update(map(int, _ANY_SHARED_MAPPING.findall((process / "maps").read_bytes())))
        with suppress(OSError):
            for name in os.listdir(f"{process}/fd"):
                with suppress(OSError):
                    found.add(os.stat(f"{process}/fd/{name}").st_ino)
    return found


def nameless_bytes(init: int, device: int) -> int:
    sizes = {}
    for process in _beneath(init):
        with suppress(OSError):
            for descriptor in (process / "fd").iterdir():
                with suppress(OSError):
                    if (status := descriptor.stat()).st_nlink == 0 and status.st_dev == device:
                        sizes[status.st_ino] = status.st_blocks * 512
    return sum(sizes.values())


def cpu_seconds(init: int) -> float:
    """Of the live processes, and of those that they have waited for."""
    ticks = 0
    for process in _beneath(init):
        with suppress(OSError):
            ticks += sum(map(int, (process / "stat").read_bytes().rpartition(b")")[2].split()[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def commands(init: int) -> list[int]:
    """Every process but process 1, parents first."""
    return [int(process.name) for process in _beneath(init)][1:]


def suspend(init: int, find: Callable[[], Iterable[int]], *, in_order: bool = False) -> list[int]:
    """Stop what `find` lists, until it lists no more. Returns those that were not stopped already.

    With `in_order` each has stopped before the next is told to, or a shell could see its job stop.
    """
    seen: set[int] = set()
    stopped: list[int] = []
    give_up = time.monotonic() + _KILL_SECONDS
    while time.monotonic() < give_up and (fresh := [pid for pid in find() if pid not in seen]):
        seen.update(fresh)
        for pid in fresh:
            if _state(pid) != b"T":
                send(init, [pid], signal.SIGSTOP)
                stopped.append(pid)
                _await_rest([pid] if in_order else [])
        _await_rest(fresh)  # one that is in the middle of a fork finishes it first
    return stopped


def _await_rest(pids: list[int]) -> None:
    deadline = time.monotonic() + _STOP_SECONDS
    while any(_state(pid) == b"R" for pid in pids) and time.monotonic() < deadline:
        time.sleep(0.0005)


def tasks(init: int) -> int:
    """Processes and threads, less process 1."""
    return sum(map(_threads, commands(init)))


def kill_largest_run(init: int) -> None:
    """All are stopped first, or each death would only make room for another fork."""
    sizes: dict[int | None, int] = {}
    for pid in commands(init):
        mark = _mark(pid)
        sizes[mark] = sizes.get(mark, 0) + _threads(pid)
    sizes.pop(None, None)
    if not sizes:
        return
    largest = max(sizes, key=sizes.__getitem__)

    def members() -> list[int]:
        return [pid for pid in commands(init) if _mark(pid) == largest]

    suspend(init, members)
    deadline = time.monotonic() + _KILL_SECONDS
    while (left := members()) and time.monotonic() < deadline:  # they count until process 1 has reaped them
        send(init, left, signal.SIGKILL)
        time.sleep(0.005)


def set_oom_score(init: int, score: int) -> None:
    for pid in commands(init):
        with suppress(OSError):
            Path(f"/proc/{pid}/oom_score_adj").write_bytes(b"%d" % score)


def _mark(pid: int) -> int | None:
    try:
        return resource.prlimit(pid, _RLIMIT_LOCKS)[0]
    except OSError:
        return None


def _threads(pid: int) -> int:
    try:
        return os.stat(f"/proc/{pid}/task").st_nlink - 2
    except OSError:
        return 0


def send(init: int, pids: Iterable[int], number: int) -> None:
    """A pid can come to mean another process, so each is pinned by a descriptor and then checked to be ours."""
    ours = {init}
    for pid in pids:
        with suppress(OSError):
            handle = open_process(pid)
            try:
                ancestor = _parent(pid)
                while ancestor and ancestor not in ours:
                    ancestor = _parent(ancestor)
                if ancestor:
                    ours.add(pid)
                    signal_process(handle, number)
            finally:
                os.close(handle)


def _parent(pid: int) -> int:
    return int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])


def _state(pid: int) -> bytes:
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2][:1]
    except OSError:
        return b""


def _beneath(init: int) -> Iterator[Path]:
    waiting = [init]
    while waiting:
        yield (process := Path("/proc", str(waiting.pop())))
        with suppress(OSError):
            for thread in os.listdir(f"{process}/task"):
                with suppress(OSError), open(f"{process}/task/{thread}/children", "rb", buffering=0) as listing:
                    waiting += map(int, listing.readall().split())
