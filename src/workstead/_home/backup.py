"""Copy a home that is in use into a folder, which is then a home itself.

Whatever names something is copied before the thing that it names, and nothing named is deleted meanwhile.
"""

import os
import shutil
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

from workstead._errors import Error, InvalidArgumentError, NotFoundError
from workstead._git.artifacts.project import Project, projects
from workstead._home.bucket.returning import borrowed
from workstead._home.layout import DATABASE, OPEN_LOCK, Layout, valid_names_in
from workstead._home.names import Name
from workstead._home.templates import Templates
from workstead._host.directory import make_private, remove_tree, sync
from workstead._images import Images

_COPIED_APART = ("workspaces", "templates", "layers", "audit", "artifacts", "images")
_NOT_COPIED = ("work", "spares", "leftovers")


def back_up(layout: Layout, destination: Path) -> dict[str, str]:
    """Returns the workspaces that could not be read, and why. `destination` appears once all else is durable."""
    destination = destination.resolve()
    if not layout.path.exists():
        raise NotFoundError(f"There is no home at {layout.path}. Name it with --home or $WORKSTEAD_HOME.")
    if destination.exists() or not destination.parent.is_dir() or destination.is_relative_to(layout.path):
        raise InvalidArgumentError(
            f"{destination} cannot be the backup. Name a new folder in one that exists, outside the home."
        )
    draft = destination.with_name(f".{destination.name}-{os.urandom(4).hex()}.partial")
    draft.mkdir(0o700)
    try:
        missed = _Backup(layout, Layout(draft)).run()
        os.sync()  # once, for what may be a million files
        draft.rename(destination)
    except BaseException:
        remove_tree(draft)
        raise
    sync(destination.parent)
    return missed


class _Backup:
    def __init__(self, home: Layout, copy: Layout) -> None:
        self._home = home
        self._copy = copy

    def run(self) -> dict[str, str]:
        home, missed = self._home.path, {}
        with Templates(self._home).hold_layers():
            for project in valid_names_in(home / "workspaces"):
                for name in (Name(project, each) for each in valid_names_in(home / "workspaces" / project)):
                    if problem := self._workspace(name):
                        missed[str(name)] = problem
            for pattern in ("templates/*/*.json", "layers/*.db", "audit/*/*.head", "audit/*/*.jsonl"):
                self._files(home.glob(pattern))
        for project in projects(home):
            with Project(home, project).locked():
                self._tree(home / "artifacts" / project)
        if (images := Images(home)).path.exists():
            with images.hold():
                self._tree(images.path)
        for path in home.iterdir():
            if path.name not in (*_COPIED_APART, *_NOT_COPIED):
                self._files(path.rglob("*") if path.is_dir() else [path])
        return missed

    def _workspace(self, name: Name) -> str | None:
        folder = self._copy.folder(name)
        with ExitStack() as stack:
            try:
                store = stack.enter_context(borrowed(self._home, name))
                folder.mkdir(0o700, parents=True)
                store.copy_to(folder / DATABASE)
            except NotFoundError:
                return None
            except Error as error:
                remove_tree(folder)
                return str(error)
            self._files([self._home.folder(name) / OPEN_LOCK])  # its time is that of the last use
        return None

    def _files(self, paths: Iterable[Path]) -> None:
        for path in filter(Path.is_file, paths):
            make_private((target := self._copy.path / path.relative_to(self._home.path)).parent)
            with suppress(FileNotFoundError):
                shutil.copy2(path, target)

    def _tree(self, path: Path) -> None:
        shutil.copytree(path, self._copy.path / path.relative_to(self._home.path), symlinks=True)
