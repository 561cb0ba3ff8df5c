"""The files that travel with a workspace's database: its audit log, its links, and its sandbox's record."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from workstead._audit.log import Anchor, Log
from workstead._errors import FormatError
from workstead._home.names import Name
from workstead._home.sandboxes import sandbox_key
from workstead._host.directory import make_private, remove_tree
from workstead._store.changes import Change

_PIECE = 1 << 20
_OF_A_SANDBOX = ("sandbox.json", "sandbox.killed")
_ROLE = re.compile(r"sandbox\.json|sandbox\.killed|links/(?!changing\.lock$)[a-z0-9][a-z0-9.-]*")


class Stock(NamedTuple):
    """What they were at one moment."""

    log_size: int = 0
    anchor: Anchor | None = None
    files: dict[str, tuple[int, int, int]] = {}  # noqa: RUF012  # by role: inode number, mtime and size


class Companions:
    def __init__(self, home: Path, name: Name) -> None:
        self._home = home
        self._name = name
        self._links = home / "links" / str(name)
        self.log = Log(home, str(name))

    @property
    def has_sandbox(self) -> bool:
        return any(self._path(role).exists() for role in _OF_A_SANDBOX)

    def stock(self, earlier: Stock | None = None) -> Stock:
        """With `earlier`, only the log is looked at."""
        anchor = self.log.head()  # first, since it must not be ahead of the lines
        if earlier and self.log.size() == earlier.log_size:
            return earlier._replace(anchor=anchor)
        return Stock(self.log.end(), anchor, self._files() if earlier is None else earlier.files)

    def changes(self, old: Stock, new: Stock) -> Iterator[Change]:
        if new.log_size > old.log_size:
            yield from (("log", *piece) for piece in _pieces(self.log.path, old.log_size, new.log_size))
        if new.anchor and new.anchor != old.anchor:
            yield "anchor", *new.anchor
        yield from (("unlink", role) for role in old.files.keys() - new.files.keys())
        for role, stamp in new.files.items():
            if stamp != old.files.get(role):
                with suppress(FileNotFoundError):  # it has just expired
                    yield from (("file", role, stamp[1], *piece) for piece in _pieces(self._path(role), 0, stamp[2]))

    def make(self, change: Change) -> bool:
        """False if it is a change to the database."""
        match change:
            case ["log", offset, content]:
                _write_at(self.log.path, offset, content)
            case ["anchor", *anchor]:
                _write_at(self.log.head_path, 0, Anchor(*anchor).encoded())
            case ["file", role, mtime_ns, offset, content]:
                _write_at(path := self._path(role), offset, content)
                os.utime(path, ns=(mtime_ns, mtime_ns))
            case ["unlink", role]:
                self._path(role).unlink(missing_ok=True)
            case _:
                return False
        return True

    def remove(self) -> None:
        remove_tree(self._links)
        for path in (self.log.path, self.log.head_path, *map(self._path, _OF_A_SANDBOX)):
            path.unlink(missing_ok=True)

    def _files(self) -> dict[str, tuple[int, int, int]]:
        roles, found = [*_OF_A_SANDBOX], {}
        with suppress(FileNotFoundError):
            roles += filter(_ROLE.fullmatch, (f"links/{entry}" for entry in os.listdir(self._links)))
        for role in roles:
            with suppress(FileNotFoundError):
                status = self._path(role).stat()
                found[role] = status.st_ino, status.st_mtime_ns, status.st_size
        return found

    def _path(self, role: str) -> Path:
        if not _ROLE.fullmatch(role):
            raise FormatError(f"The copy of {self._name} in the bucket is damaged. Restore a backup.")
        if role.startswith("links/"):
            return self._links / role.removeprefix("links/")
        return self._home / sandbox_key(self._name, role.removeprefix("sandbox"))


def _pieces(path: Path, start: int, end: int) -> Iterator[tuple[int, bytes]]:
    with path.open("rb") as file:
        file.seek(start)
        for offset in range(start, max(end, 1), _PIECE):
            yield offset, file.read(min(_PIECE, end - offset))


def _write_at(path: Path, offset: int, content: bytes) -> None:
    """The file then ends there."""
    make_private(path.parent)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        file.seek(offset)
        file.write(content)
        file.truncate()
