"""One file, directory or symbolic link."""

import stat
from typing import NamedTuple


class Node(NamedTuple):
    ino: int
    mode: int  # type and permission bits, as in `st_mode`
    size: int
    mtime_ns: int
    links: int  # how many entries name it; always 1 for a directory
    content: bytes  # a file's chunk digests end to end, or a link's target

    @property
    def is_dir(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)


def alike(first: Node | None, second: Node | None) -> bool:
    """Whether both are absent, or have the same type, permissions and content. Times and identity do not count."""
    if first is None or second is None:
        return first is second
    return first.mode == second.mode and first.content == second.content


def storable_time(nanoseconds: int) -> int:
    """The nearest time that fits SQLite's 64-bit integers: the years 1677 to 2262."""
    if -(2**63) <= nanoseconds < 2**63:
        return nanoseconds
    return 2**63 - 1 if nanoseconds > 0 else -(2**63)
