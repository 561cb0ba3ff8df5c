"""Where each thing lies in a home, and how a workspace's folder appears and disappears all at once."""

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from workstead._errors import BusyError, InvalidArgumentError, NotFoundError
from workstead._home.names import Name, is_valid_part
from workstead._host.directory import remove_tree, sync
from workstead._host.locks import FileLock

DATABASE = "workspace.db"
_OPEN_LOCK = "open.lock"


class Layout:
    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        if path is None and not (path := os.environ.get("WORKSTEAD_HOME")):
            import platformdirs

            path = platformdirs.user_data_dir("workstead")
        self.path = Path(path).expanduser().resolve()
        if self.path.exists() and not self.path.is_dir():
            raise InvalidArgumentError(f"The home {self.path} is not a folder. Choose another home or $WORKSTEAD_HOME.")

    def folder(self, name: Name) -> Path:
        return self.path / "workspaces" / name.project / name.name

    def names(self) -> list[Name]:
        folders = (database.parent for database in self.path.glob(f"workspaces/*/*/{DATABASE}"))
        names = (Name(folder.parent.name, folder.name) for folder in folders)
        return sorted(name for name in names if all(map(is_valid_part, name)))

    def create(self, name: Name, write_database: Callable[[Path], None]) -> bool:
        """Make a workspace whole, or not at all. Returns False if someone else made it first."""
        folder = self.folder(name)
        make_private(folder.parent)
        with self.workbench() as bench:
            draft = bench / "new"
            draft.mkdir(0o700)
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
        lock = FileLock(self.folder(name) / _OPEN_LOCK)
        try:
            acquired = lock.acquire(shared=not alone, wait=not alone)
        except FileNotFoundError:
            raise NotFoundError(f"There is no workspace {name}. `workstead list` shows those there are.") from None
        if not acquired:
            raise BusyError(f"{name} is open. Close it everywhere, then try again.")
        return lock

    def discard(self, folder: Path) -> None:
        with self.workbench() as bench:
            folder.rename(bench / "old")
            sync(folder.parent)

    @contextmanager
    def workbench(self) -> Iterator[Path]:
        """A private folder on the home's file system, for what is half made or half removed."""
        bench = self.path / "work" / os.urandom(8).hex()
        make_private(bench.parent)
        lock = FileLock(bench.parent / "in-use.lock")
        lock.acquire(shared=True)
        try:
            bench.mkdir(0o700)
            yield bench
        finally:
            remove_tree(bench)
            lock.release()


def make_private(folder: Path) -> None:
    """Make a folder and its missing parents, durably, for this user alone."""
    if not folder.is_dir():
        make_private(folder.parent)
        with suppress(FileExistsError):
            folder.mkdir(0o700)
        sync(folder.parent)
