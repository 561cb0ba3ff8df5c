"""Find a run's processes, for the supervisor. This runs inside the container too, on a Python as old as 3.8."""

from __future__ import annotations

import os
import resource

_SIGKILL = 9  # `signal` is slow to import
mark_limit = 10  # the rlimit with which the supervisor marks them: RLIMIT_LOCKS, wherever that can be set


def signal_all(command: int, signs: set[tuple[str, int]], number: int) -> None:
    """Signal the command first, then all that it started, daemons included."""
    signalled: set[int] = set()
    for _ in range(20 if number == _SIGKILL else 1):  # again, for any that were forking at the time
        members = {pid for pid in processes() if pid not in signalled and has_any(signs, pid)}
        if not members:
            return
        signalled |= members
        for pid in sorted(members, key=lambda pid: pid != command):
            try:
                os.kill(pid, number)
            except OSError:
                continue


def processes() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit() and name != "1"]


def holder_of(port: int, proxy_port: int) -> int | None:
    """The process that has connected to the proxy from `port`."""
    ends, sockets = (f":{port:04X}", f":{proxy_port:04X}"), set()
    for table in filter(os.path.exists, ("/proc/net/tcp", "/proc/net/tcp6")):
        with open(table) as lines:
            sockets = {f"socket:[{row[9]}]" for row in map(str.split, lines) if (row[1][-5:], row[2][-5:]) == ends}
        if sockets:
            break
    return next((pid for pid in reversed(processes()) if not sockets.isdisjoint(open_in(pid))), None)


def open_in(pid: int) -> list[str]:
    try:
        names = os.listdir(f"/proc/{pid}/fd")
    except OSError:
        return []
    found = []
    for name in names:
        try:
            found.append(os.readlink(f"/proc/{pid}/fd/{name}"))
        except OSError:
            continue
    return found


def has_any(signs: set[tuple[str, int]], pid: int) -> bool:
    return not signs.isdisjoint(signs_of(pid))


def signs_of(pid: int) -> list[tuple[str, int]]:
    try:
        return [("session", os.getsid(pid)), ("mark", resource.prlimit(pid, mark_limit)[0])]
    except OSError:
        return []
