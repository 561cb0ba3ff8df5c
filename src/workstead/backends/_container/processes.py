"""What the host's `/proc` says of a container's processes. Any of them may end while it is being read."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_SHARED_MAPPING = re.compile(rb"^\S+ .w.s \S+ \S+ (\d+)", re.MULTILINE)  # in /proc/PID/maps, with its inode


def mapped_inodes(init: int) -> set[int]:
    found: set[int] = set()
    for process in _beneath(init):
        with suppress(OSError):
            found.update(map(int, _SHARED_MAPPING.findall((process / "maps").read_bytes())))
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


def _beneath(init: int) -> Iterator[Path]:
    waiting = [init]
    while waiting:
        yield (process := Path("/proc", str(waiting.pop())))
        with suppress(OSError):
            for listing in process.glob("task/*/children"):
                with suppress(OSError):
                    waiting += map(int, listing.read_bytes().split())
