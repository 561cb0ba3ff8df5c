"""What a source holds, as a tree."""

import stat
from collections.abc import Iterable
from typing import NamedTuple

from workstead._errors import UnavailableError
from workstead._fs.paths import NAME_MAX, to_bytes


class Listed(NamedTuple):
    name: str  # relative to the source
    mode: int
    size: int
    mtime_ns: int
    target: str = ""  # of a link
    stamp: str = ""  # changes when the content does, where the source has such a thing


class ChangedError(Exception):
    """A file is no longer the one that was listed."""


def listed_folder(name: str, mtime_ns: int) -> Listed:
    return Listed(name, stat.S_IFDIR | 0o755, 0, mtime_ns)


def listed_link(name: str, mtime_ns: int, target: str) -> Listed:
    return Listed(name, stat.S_IFLNK | 0o777, len(to_bytes(target)), mtime_ns, target)


def listed_file(name: str, mtime_ns: int, size: int, mode: int, stamp: str) -> Listed:
    return Listed(name, stat.S_IFREG | (0o755 if mode & 0o100 else 0o644), size, mtime_ns, stamp=stamp)


def as_tree(entries: Iterable[Listed], called: str) -> list[Listed]:
    """Parents before their children, with the folders that names imply.

    A bucket's keys need not make a tree. Those that cannot are refused, since dropping them would hide files.
    """
    found: dict[str, Listed] = {}
    for entry in sorted(entries):
        parts = entry.name.split("/")
        if any(part in ("", ".", "..") or "\0" in part or len(to_bytes(part)) > NAME_MAX for part in parts):
            raise UnavailableError(f"{called} has a key that cannot be a path: {entry.name!r}. Use a narrower URL.")
        for depth in range(len(parts), 0, -1):
            name = "/".join(parts[:depth])
            wanted = entry if name == entry.name else listed_folder(name, entry.mtime_ns)
            if stat.S_IFMT(found.setdefault(name, wanted).mode) != stat.S_IFMT(wanted.mode):
                raise UnavailableError(f"{called} has both a file and a folder named {name!r}. Use a narrower URL.")
    return sorted(found.values())
