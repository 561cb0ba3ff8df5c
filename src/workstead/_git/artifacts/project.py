"""A project's artifacts on the host's disk. Each appears and disappears by one rename."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from workstead._errors import ConflictError, FormatError, InvalidArgumentError, NotFoundError
from workstead._fs.paths import to_text
from workstead._git.artifacts import stored
from workstead._git.artifacts.packs import DamagedError
from workstead._git.artifacts.stored import KEPT, Stored
from workstead._git.forms import ARTIFACT_SCHEME
from workstead._git.storage import refs
from workstead._host.directory import make_private, remove_tree, sync
from workstead._host.locks import FileLock

MOST_ARTIFACTS = 1000

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")
_DELETED = re.compile(rf"\.deleted-(\d+)-({_NAME.pattern})")  # when, in nanoseconds, and its name
_UNFINISHED = ".partial"
_POLL_SECONDS = 0.002


@dataclass(frozen=True)
class Artifact:
    name: str
    url: str  # for git's remotes
    branch: str  # the one that a clone checks out
    commit: str | None  # that branch's; None before the first push
    branches: dict[str, str]
    replaced: dict[str, str]  # each id that a forced push took away, with its branch or tag
    stored_bytes: int
    changed_at: float  # seconds since 1970


class OvertakenError(ConflictError):
    """Another node of a fleet changed the artifact at the same moment. The next try sees its change."""


class Keeper(Protocol):
    """Has the true copy of a home's artifacts, when the home is only a cache. Hold the project's lock."""

    def projects(self) -> list[str]: ...

    def fetch(self, folder: Path) -> None: ...

    def sharing(self, folder: Path) -> AbstractContextManager[None]:
        """Fetches, and shares what the block has changed."""


keepers: dict[Path, Keeper] = {}  # by home


def checked_name(name: object) -> str:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise InvalidArgumentError(
            f"{name!r:.120} cannot name an artifact. A name starts with a letter or digit, and has at most 100 of "
            "A-Z, a-z, 0-9, '.', '_' and '-'."
        )
    return name


def projects(home: Path) -> list[str]:
    if keeper := keepers.get(home):
        return keeper.projects()
    return sorted(path.name for path in home.glob("artifacts/*/") if _NAME.fullmatch(path.name))


class Project:
    """Whatever changes something is called inside `locked`."""

    def __init__(self, home: Path, project: str, check_alive: Callable[[], None] = lambda: None) -> None:
        self._home = home
        self._place = home / "artifacts" / checked_name(project)
        self._check_alive = check_alive
        self._keeper = keepers.get(home)
        self._is_fetched = False

    @property
    def _folder(self) -> Path:
        if self._keeper and not self._is_fetched:
            with self._lock():
                self._keeper.fetch(self._place)
            self._is_fetched = True
        return self._place

    @contextmanager
    def explaining(self, name: str) -> Iterator[None]:
        """Errors name the artifact, and no path of the host."""
        damaged = FormatError(f"The artifact {name} is damaged. Restore a backup, or delete it.")
        try:
            yield
        except DamagedError:
            raise damaged from None
        except OSError as error:
            if not str(error.filename).startswith(str(self._home)):
                raise
            if isinstance(error, FileNotFoundError):
                raise (damaged if (self._folder / name).exists() else _missing(name)) from None
            raise OSError(error.errno, error.strerror, ARTIFACT_SCHEME + name) from None

    @contextmanager
    def locked(self) -> Iterator[None]:
        with self._lock(), self._keeper.sharing(self._place) if self._keeper else nullcontext():
            self._is_fetched = True
            yield

    @contextmanager
    def _lock(self) -> Iterator[None]:
        make_private(self._place)
        with FileLock(self._place / ".lock") as lock:
            while not lock.acquire(wait=False):
                self._check_alive()
                time.sleep(_POLL_SECONDS)
            yield

    def names(self, *, deleted: bool = False) -> list[str]:
        return sorted({name for name, _ in self._deleted()} if deleted else filter(_NAME.fullmatch, self._entries()))

    def exists(self, name: str) -> bool:
        return self._path(name).exists()

    def get(self, name: str) -> Artifact:
        with self.explaining(name):
            return _described(name, self._path(name))

    def listing(self, *, deleted: bool = False) -> list[Artifact]:
        found = []
        for name, path in self._deleted() if deleted else ((name, self._path(name)) for name in self.names()):
            with suppress(NotFoundError), self.explaining(name):  # it went just now
                found.append(_described(name, path))
        return found

    def open(self, name: str) -> Stored:
        with self.explaining(name):
            return Stored(self._path(name), self._check_alive)

    def count(self) -> int:
        """With those that are deleted and can still be restored."""
        return len(self.names()) + len(self._deleted())

    def size(self) -> int:
        total = 0
        for entry in self._entries():
            with suppress(FileNotFoundError, NotADirectoryError):
                total += stored.size_of(self._folder / entry)
        return total

    def require_free(self, name: str) -> None:
        if self.exists(name):
            raise InvalidArgumentError(f"The artifact {name} exists already. Push to it, or choose another name.")

    def require_present(self, name: str) -> None:
        if not self.exists(name):
            raise _missing(name)

    def create(self, name: str) -> None:
        self.require_free(name)
        remove_tree(draft := self._folder / _UNFINISHED)
        stored.initialise(draft)
        self._move(draft, self._path(name))

    def delete(self, name: str) -> None:
        self.require_present(name)
        self._move(self._path(name), self._folder / f".deleted-{time.time_ns()}-{name}")

    def undelete(self, name: str, commit: str | None) -> None:
        """The last to be deleted of those with that name, and with that commit if one is given."""
        self.require_free(name)
        for other, path in reversed(self._deleted()):
            if other == name and (commit is None or commit == _described(name, path).commit):
                return self._move(path, self._path(name))
        at = f" at {commit!r:.50}" if commit else ""
        raise NotFoundError(f"No deleted artifact {name}{at} is kept. List the deleted ones to see which are.")

    def purge(self, name: str) -> None:
        """Remove it, and the deleted ones of its name, for good."""
        for other, path in [*self._deleted(), (name, self._path(name))]:
            if other == name and path.exists():
                self._discard(path)

    def purge_deleted(self, before_ns: int) -> None:
        remove_tree(self._folder / _UNFINISHED)
        for _, path in self._deleted():
            if int(path.name.split("-")[1]) < before_ns:
                self._discard(path)

    def _discard(self, path: Path) -> None:
        remove_tree(self._folder / _UNFINISHED)
        self._move(path, self._folder / _UNFINISHED)
        remove_tree(self._folder / _UNFINISHED)

    def _move(self, source: Path, target: Path) -> None:
        source.rename(target)
        sync(self._folder)

    def _path(self, name: str) -> Path:
        return self._folder / checked_name(name)

    def _entries(self) -> list[str]:
        try:
            return os.listdir(self._folder)
        except FileNotFoundError:
            return []

    def _deleted(self) -> list[tuple[str, Path]]:
        """Oldest first."""
        found = sorted(filter(None, map(_DELETED.fullmatch, self._entries())), key=lambda match: int(match[1]))
        return [(match[2], self._folder / match[0]) for match in found]


def name_before(kept: bytes) -> bytes:
    """The name that a kept ref used to have."""
    return b"refs/" + kept.split(b"/", 3)[3]


def _described(name: str, folder: Path) -> Artifact:
    found, head = stored.read_refs(folder)
    branches = {to_text(refs.short(ref)): sha.decode() for ref, sha in found.items() if ref.startswith(refs.HEADS)}
    replaced = {
        sha.decode(): to_text(refs.short(name_before(ref))) for ref, sha in found.items() if ref.startswith(KEPT)
    }
    branch = to_text(refs.short(head))
    size, at = stored.size_of(folder), stored.changed_at(folder)
    return Artifact(name, ARTIFACT_SCHEME + name, branch, branches.get(branch), branches, replaced, size, at)


def _missing(name: str) -> NotFoundError:
    return NotFoundError(f"This project has no artifact {name}. Create it first, or list those there are.")
