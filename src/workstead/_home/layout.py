"""Where each thing lies in a home, and how a workspace's folder appears and disappears all at once."""

import errno
import heapq
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from workstead._audit.drain import Page, record_deletion, unsettled
from workstead._audit.log import Log
from workstead._errors import BusyError, FormatError, InvalidArgumentError, NotFoundError
from workstead._home.bucket.marker import MARKER, Marker, read_marker
from workstead._home.names import Name, is_valid_part
from workstead._home.shelf import Shelf
from workstead._host.directory import make_private, remove_tree, sync
from workstead._host.locks import FileLock
from workstead._store import Store
from workstead._store.database import Follower

DATABASE = "workspace.db"
OPEN_LOCK = "open.lock"


class NoWorkspaceError(NotFoundError):
    """It is the workspace itself that is missing, and not something that it needs."""


class Layout:
    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        if not path and not (path := os.environ.get("WORKSTEAD_HOME")):
            import platformdirs

            path = platformdirs.user_data_dir("workstead")
        self.path = Path(path).expanduser().resolve()
        if self.path.exists() and not self.path.is_dir():
            raise InvalidArgumentError(f"The home {self.path} is not a folder. Choose another home or $WORKSTEAD_HOME.")
        self.shelf = Shelf(self.path)

    @property
    def layers(self) -> Path:
        return self.path / "layers"

    def folder(self, name: Name) -> Path:
        return _folder(self.path, name)

    def share_layer(self, digest: str) -> None:
        """Before anything names it. This and the next three are for a fleet, where a home is only a cache."""

    def fetch_layers(self, digests: Sequence[str]) -> None:
        """While holding the layers."""

    def share_files_of(self, name: Name) -> None:
        """After a change to a workspace's links, its sandbox's record, or a log that has no database."""

    def follower_of(self, name: Name) -> Follower | None:
        """What must confirm each transaction before it commits."""
        return None

    def exists(self, name: Name) -> bool:
        return self.folder(name).exists()

    def names(self) -> list[Name]:
        # One may be on its way to the bucket or back, and then has both files for a moment, but never neither.
        signs = (DATABASE, MARKER, DATABASE)
        folders = (each for each in self.path.glob("workspaces/*/*") if any(os.path.exists(each / s) for s in signs))
        names = (Name(folder.parent.name, folder.name) for folder in folders)
        return sorted(name for name in names if all(map(is_valid_part, name)))

    def page(self, project: str | None, after: Name | None, limit: int, containing: str = "") -> list[Name]:
        """Some of `names`, without a look into every folder."""
        top, found = self.path / "workspaces", list[Name]()
        for each in sorted(valid_names_in(top)) if project is None else filter(is_valid_part, [project]):
            if len(found) < limit and (after is None or each >= after.project):
                names = (Name(each, name) for name in valid_names_in(top / each))
                names = (name for name in names if not containing or containing.lower() in str(name).lower())
                found += heapq.nsmallest(limit - len(found), (name for name in names if after is None or name > after))
        return found

    def create(self, name: Name, write_database: Callable[[Path], None]) -> bool:
        """Make a workspace whole, or not at all. Returns False if someone else made it first."""
        folder = self.folder(name)
        make_private(folder.parent)
        with self.workbench() as draft:
            write_database(draft / DATABASE)
            sync(draft)
            try:
                draft.rename(folder)
            except OSError as error:
                if error.errno in (errno.ENOTEMPTY, errno.EEXIST):
                    return False
                raise
        sync(folder.parent)
        return True

    def hold(self, name: Name, *, alone: bool = False) -> FileLock:
        """Keep a workspace from being deleted. With `alone`, refuse if anyone has it open, and keep them out."""
        lock = FileLock(self.folder(name) / OPEN_LOCK)
        try:
            acquired = lock.acquire(shared=not alone, wait=not alone)
        except FileNotFoundError:
            raise no_workspace(name) from None
        if not acquired:
            raise BusyError(f"{name} is open. Close it everywhere, then try again.")
        return lock

    @contextmanager
    def opened(self, name: Name, *, alone: bool = False) -> Iterator[Store]:
        """One that is archived comes back first."""
        with self.hold(name, alone=alone):
            if os.access(f"{self.path}/workspaces/{name}/{MARKER}", os.F_OK):
                from workstead._home.bucket.returning import bring_back

                bring_back(self, name)
            with closing(self.store(name)) as store:
                yield store

    @contextmanager
    def inspected(self, name: Name, *, alone: bool = False) -> Iterator[Store | Marker]:
        """As `opened`, but one that is archived stays so."""
        with self.hold(name, alone=alone), ExitStack() as stack:
            yield self.marker(name) or stack.enter_context(closing(self.store(name)))

    def is_archived(self, name: Name) -> bool:
        folder = f"{self.path}/workspaces/{name}"
        return os.access(f"{folder}/{MARKER}", os.F_OK) and not os.access(f"{folder}/{DATABASE}", os.F_OK)

    def marker(self, name: Name) -> Marker | None:
        return read_marker(self.folder(name)) if self.is_archived(name) else None

    def store(self, name: Name) -> Store:
        """While holding it."""
        if not (path := self.folder(name) / DATABASE).exists():
            raise FormatError(f"The database of {name} is missing. Restore a backup, or delete the workspace.")
        return Store(path, str(name), self.layers, self.follower_of(name))

    @contextmanager
    def in_use(self, name: Name, *, expires: bool) -> Iterator[None]:
        """Start the clock of a `ttl` at the end. A crash leaves a marker, for `note_crashes`."""
        marker = self.folder(name) / f"in-use-{os.urandom(4).hex()}"
        with suppress(OSError):
            os.utime(self.folder(name) / OPEN_LOCK)
            if expires:
                marker.touch(0o600)
        try:
            yield
        finally:
            with suppress(OSError):
                os.utime(self.folder(name) / OPEN_LOCK)
                if expires:
                    marker.unlink()

    def note_crashes(self, name: Name) -> None:
        """While holding it alone: nobody knows until when a process that crashed was using it, so take it to be now."""
        for marker in self.folder(name).glob("in-use-*"):
            os.utime(self.folder(name) / OPEN_LOCK)
            marker.unlink()

    def last_opened(self, name: Name) -> float:
        return (self.folder(name) / OPEN_LOCK).stat().st_mtime

    def delete(self, name: Name, reason: str | None = None) -> None:
        """While holding it alone. Its object in the bucket goes too. Its audit log stays, and says so."""
        from workstead._home.links import Links

        Links(self, name).withdraw()
        folder = self.folder(name)

        def last_records() -> tuple[Mapping[str, Any], list[Page]]:
            if marker := self.marker(name):
                return marker.audit, []
            with closing(self.store(name)) as store:
                return unsettled(store)

        with ExitStack() as stack:
            with suppress(FormatError):
                if marker := read_marker(folder):
                    from workstead._home.bucket.leftovers import noted

                    stack.enter_context(noted(self, name, marker.place))
            record_deletion(Log(self.path, str(name)), last_records, lambda: self.remove(name), reason)

    def remove(self, name: Name) -> None:
        """While holding it alone. Its log is told nothing."""
        self.discard(self.folder(name))

    def discard(self, folder: Path) -> None:
        """Remove a folder all at once. This makes nothing new, so that it works on a full disk."""
        with self._bench_name() as bench:
            folder.rename(bench)
            sync(folder.parent)

    @contextmanager
    def workbench(self) -> Iterator[Path]:
        """A private folder on the home's file system, for what is half made."""
        with self._bench_name() as bench:
            bench.mkdir(0o700)
            yield bench

    def clear_workbenches(self) -> None:
        """Remove what crashes left half made or half removed, unless some work is under way."""
        with self._bench_lock() as lock:
            benches = list(self.path.glob("work/*/")) if lock.acquire(wait=False) else []
        for bench in filter(Path.is_dir, benches):
            try:
                remove_tree(bench)
            except OSError as error:  # a tool whose owner was killed may still be winding up in it
                if error.errno not in (errno.ENOTEMPTY, errno.ENOENT):
                    raise

    @contextmanager
    def _bench_name(self) -> Iterator[Path]:
        bench = self.path / "work" / os.urandom(8).hex()
        with self._bench_lock() as lock:
            lock.acquire(shared=True)
            try:
                yield bench
            finally:
                with suppress(OSError):  # gc will do it otherwise
                    remove_tree(bench)

    def _bench_lock(self) -> FileLock:
        make_private(self.path / "work")
        return FileLock(self.path / "work/in-use.lock")


@lru_cache(64)
def _folder(home: Path, name: Name) -> Path:
    """One opening asks for it eight times."""
    return home.joinpath("workspaces", *name)


def valid_names_in(folder: Path) -> Iterator[str]:
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        yield from (entry.name for entry in entries if entry.is_dir() and is_valid_part(entry.name))


def no_workspace(name: Name) -> NoWorkspaceError:
    return NoWorkspaceError(f"There is no workspace {name}. `workstead list` shows those there are.")


def already_exists(name: Name) -> InvalidArgumentError:
    return InvalidArgumentError(f"The workspace {name} exists already. Choose another name, or delete that one first.")
