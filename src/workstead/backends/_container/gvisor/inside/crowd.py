"""Count, stop and kill processes for the host, whose /proc shows none of gVisor's."""

from __future__ import annotations

import os
import time

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    import signal
    from collections.abc import Callable

    from workstead.backends._container import census
else:
    import _signal as signal  # `signal` brings in `enum`, which is slow

    import census

_STOP_SECONDS = 0.2
_MOST_ROUNDS = 50


class Crowd:
    """Each method returns the number of processes that it concerned."""

    def __init__(self) -> None:
        self._frozen: list[int] = []

    def count(self) -> int:
        """Threads too."""
        return sum(map(_threads, census.processes()))

    def freeze(self) -> int:
        self._frozen += _suspend(census.processes, in_order=True)
        return len(self._frozen)

    def thaw(self) -> int:
        frozen, self._frozen = self._frozen, []
        _send(frozen[::-1], signal.SIGCONT)  # children first, or a shell sees its job stop
        return len(frozen)

    def cull(self) -> int:
        """Kill the run that has the most. All are stopped first, or each death would only make room for a fork."""
        sizes: dict[tuple[str, int], int] = {}
        for pid in census.processes():
            for mark in census.signs_of(pid)[1:]:
                sizes[mark] = sizes.get(mark, 0) + _threads(pid)
        if not sizes:
            return 0
        largest = {max(sizes, key=sizes.__getitem__)}

        def members() -> list[int]:
            return [pid for pid in census.processes() if census.has_any(largest, pid)]

        _suspend(members)
        _send(doomed := members(), signal.SIGKILL)
        _await(doomed, (b"Z", b""))
        return len(doomed)


def _suspend(find: Callable[[], list[int]], *, in_order: bool = False) -> list[int]:
    """Stop what `find` lists, until it lists no more. Returns those that were not stopped already."""
    seen: set[int] = set()
    stopped = []
    for _ in range(_MOST_ROUNDS):
        if not (fresh := [pid for pid in find() if pid not in seen]):
            break
        seen.update(fresh)
        stopped += (running := [pid for pid in fresh if _state(pid) != b"T"])
        for group in ([pid] for pid in running) if in_order else [running]:  # or a shell could see its job stop
            _send(group, signal.SIGSTOP)
            _await(group, (b"T", b"Z", b""))  # one that is in the middle of a fork finishes it first
    return stopped


def _await(pids: list[int], states: tuple[bytes, ...]) -> None:
    deadline = time.monotonic() + _STOP_SECONDS
    while (pids := [pid for pid in pids if _state(pid) not in states]) and time.monotonic() < deadline:
        time.sleep(0.001)


def _send(pids: list[int], number: int) -> None:
    for pid in pids:
        try:
            os.kill(pid, number)
        except OSError:
            continue


def _state(pid: int) -> bytes:
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            return file.read(512).rpartition(b") ")[2][:1]
    except OSError:
        return b""


def _threads(pid: int) -> int:
    try:
        return len(os.listdir(f"/proc/{pid}/task"))
    except OSError:
        return 0
