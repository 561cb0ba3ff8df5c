"""Give space back: old history, expired workspaces, idle directories, unused layers and images, deleted artifacts."""

import os
import time
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

from workstead._errors import BusyError, Error, InvalidArgumentError, NotFoundError
from workstead._fs.mirror import seal
from workstead._fs.mirror.directory import DIRECTORY, INDEX
from workstead._fs.mirror.tenancy import Tenancy
from workstead._fs.mounts.mounted import CACHES
from workstead._home import images
from workstead._home.bucket import leftovers
from workstead._home.bucket.marker import Marker
from workstead._home.layout import Layout
from workstead._home.links import sweep_links
from workstead._home.names import Name, is_valid_part
from workstead._home.spares import SPARES
from workstead._home.templates import Templates
from workstead._host.directory import remove_tree
from workstead._store import Store, retention


@dataclass
class GcReport:
    """What `Home.gc` did."""

    steps_forgotten: int = 0
    bytes_freed: int = 0
    workspaces_deleted: list[str] = field(default_factory=list)  # their `ttl` had passed
    directories_dropped: list[str] = field(default_factory=list)
    layers_deleted: int = 0
    images_deleted: list[str] = field(default_factory=list)  # by digest: they had no name and no user
    skipped: dict[str, str] = field(default_factory=dict)  # by workspace, why it was left as it was


class Collector:
    def __init__(self, layout: Layout, keep_steps: int, keep_seconds: float, directory_bytes: int) -> None:
        if not (keep_steps >= 0 and keep_seconds >= 0 and directory_bytes >= 0):
            raise InvalidArgumentError("keep_steps, keep_seconds and directory_bytes cannot be negative.")
        self._layout = layout
        self._retention = (keep_steps, keep_seconds)
        self._keeps_less_than_usual = keep_steps < retention.KEEP_STEPS or keep_seconds < retention.KEEP_SECONDS
        self._directory_bytes = directory_bytes
        self._report = GcReport()
        self._named_layers: set[str] = set()

    def run(self) -> GcReport:
        if self._layout.path.exists():
            self._layout.clear_workbenches()
            for name in self._layout.names():
                try:
                    self._workspace(name)
                except NotFoundError:
                    continue
                except (OSError, Error) as error:
                    self._report.skipped[str(name)] = str(error)
            self._directories()
            self._layers()
            self._images()
            self._artifacts()
            self._report.bytes_freed += sweep_links(self._layout)
            self._leftovers()
        return self._report

    def _workspace(self, name: Name) -> None:
        layout, folder = self._layout, self._layout.folder(name)
        with layout.inspected(name) as store:
            expired = self._is_expired(name, store)
        # Holding it alone keeps others waiting, so that is only for what an open workspace could not bear.
        keep_steps, keep_seconds = self._retention
        if expired or self._keeps_less_than_usual:
            with suppress(BusyError), layout.inspected(name, alone=True) as store:
                layout.note_crashes(name)
                if not self._is_expired(name, store):
                    self._prune(name, store, keep_steps, keep_seconds)
                    return
                if isinstance(store, Store):
                    store.close()
                self._report.bytes_freed += _size(folder)
                layout.delete(name, "Its ttl had passed.")
                self._report.workspaces_deleted.append(str(name))
                return
            if not expired:
                self._report.skipped[str(name)] = "It is open, so it keeps the usual history."
        with layout.inspected(name) as store:
            self._prune(name, store, max(keep_steps, retention.KEEP_STEPS), max(keep_seconds, retention.KEEP_SECONDS))

    def _is_expired(self, name: Name, store: Store | Marker) -> bool:
        if (ttl := store.setting("ttl")) is None:
            return False
        steps = [store.last_step] if isinstance(store, Marker) else [step.at for step in store.steps.before(None, 1)]
        last_use = max([self._layout.last_opened(name), *steps])
        return bool(time.time() - last_use > ttl)

    def _prune(self, name: Name, store: Store | Marker, keep_steps: int, keep_seconds: float) -> None:
        self._named_layers.update(store.layer_digests)
        if isinstance(store, Marker):
            if keep_steps < retention.KEEP_STEPS or keep_seconds < retention.KEEP_SECONDS:
                self._report.skipped[str(name)] = "It is archived, so it keeps its history until it is next opened."
            return
        files = [store.database.path, store.database.path.with_name(f"{store.database.path.name}-wal")]
        before = sum(map(_size, files))
        forgotten = retention.prune(store, keep_steps, keep_seconds)
        if forgotten is None:
            self._report.skipped[str(name)] = "A file is being streamed in or out of it."
        self._report.steps_forgotten += forgotten or 0
        self._report.bytes_freed += max(0, before - sum(map(_size, files)))

    def _directories(self) -> None:
        """Keep the most recently used that fit the budget, and then spares."""
        found = []
        for name in self._layout.names():
            with suppress(FileNotFoundError):
                folder = self._layout.folder(name)
                used = max(path.stat().st_mtime for path in (folder / DIRECTORY, *folder.glob(INDEX)))
                found.append((used, name, sum(map(_size, [folder / DIRECTORY, *_fetched(folder)]))))
        spares = self._wanted_spares()
        total = sum(size for *_, size in (*found, *spares))
        for _, spare, size in sorted(spares):  # first, since nobody has work in them
            if total > self._directory_bytes:
                total -= size
                self._drop_spare(spare, size)
        for _, name, size in sorted(found):
            folder = self._layout.folder(name)
            with suppress(FileNotFoundError), Tenancy(folder).ownership as ownership:
                if total > self._directory_bytes and ownership.acquire(wait=False):
                    (folder / INDEX).unlink(missing_ok=True)
                    seal.take_off(folder / INDEX)
                    self._layout.discard(folder / DIRECTORY)
                    size -= self._keep_fetched_if_open(name)
                    total -= size
                    self._report.bytes_freed += size
                    self._report.directories_dropped.append(str(name))

    def _wanted_spares(self) -> list[tuple[float, Path, int]]:
        """Drop the others, and return when each of these was written, and its size."""
        found = []
        for project in self._layout.path.glob(f"{SPARES}/*/"):
            for path in Templates(self._layout).unwanted_spares(project.name):
                self._drop_spare(path, _size(path))
            for spare in filter(Path.is_dir, project.glob("*")):
                with suppress(FileNotFoundError):
                    found.append((spare.stat().st_mtime, spare, _size(spare)))
        return found

    def _drop_spare(self, path: Path, size: int) -> None:
        with suppress(FileNotFoundError):  # a workspace has just taken it
            self._layout.discard(path)
            self._report.bytes_freed += size

    def _keep_fetched_if_open(self, name: Name) -> int:
        """Drop the files that its mounts have fetched, and keep their listings. Returns the bytes that had to stay."""
        fetched = _fetched(self._layout.folder(name))
        try:
            with self._layout.hold(name, alone=True) if fetched else nullcontext():
                for files in fetched:
                    self._layout.discard(files)
        except (BusyError, NotFoundError):
            return sum(map(_size, fetched))
        return 0

    def _layers(self) -> None:
        layout, templates = self._layout, Templates(self._layout)
        try:
            if not self._unnamed(templates):
                return
            with templates.hold_layers(alone=True):
                # Again, now that no fork can begin: there may be workspaces that the first pass did not see.
                for name in _names_in(layout.path / "workspaces"):
                    with suppress(NotFoundError), layout.inspected(name) as store:
                        self._named_layers.update(store.layer_digests)
                for path in self._unnamed(templates):
                    self._report.bytes_freed += _size(path)
                    self._report.layers_deleted += 1
                    remove_tree(path)
        except (OSError, Error) as error:
            self._report.skipped["layers"] = f"None was deleted, since what cannot be read may need them. {error}"

    def _images(self) -> None:
        try:
            for digest, size in images.collect(self._layout):
                self._report.images_deleted.append(digest)
                self._report.bytes_freed += size
        except (OSError, Error) as error:
            self._report.skipped["images"] = str(error)

    def _artifacts(self) -> None:
        if not (self._layout.path / "artifacts").exists():
            return
        from workstead._git.artifacts.project import Project, projects

        before_ns = int(max(0, time.time() - self._retention[1]) * 1e9)
        for each in projects(self._layout.path):
            project = Project(self._layout.path, each)
            size = project.size()
            try:
                with project.locked():
                    project.purge_deleted(before_ns)
            except OSError as error:
                self._report.skipped[f"artifacts/{each}"] = str(error)
            for name in project.names():
                try:
                    with suppress(NotFoundError), project.explaining(name), project.locked(), project.open(name) as it:
                        it.collect(before_ns)
                except (OSError, Error) as error:
                    self._report.skipped[f"artifacts/{each}/{name}"] = str(error)
            self._report.bytes_freed += max(0, size - project.size())

    def _leftovers(self) -> None:
        try:
            problems = [*leftovers.sweep(self._layout).values()]
        except OSError as error:
            problems = [str(error)]
        if problems:
            self._report.skipped["bucket"] = " ".join(["Old copies of workspaces are still in it.", *problems])

    def _unnamed(self, templates: Templates) -> list[Path]:
        for name in _names_in(self._layout.path / "templates", ".json"):
            with suppress(NotFoundError):
                self._named_layers.update(templates.load(name)["layers"])
        return [path for path in self._layout.layers.glob("*.db") if path.stem not in self._named_layers]


def _fetched(folder: Path) -> list[Path]:
    return list(folder.glob(f"{CACHES}/*/files"))


def _names_in(folder: Path, suffix: str = "") -> list[Name]:
    """Unlike a listing for users, this has those whose database is missing, and raises if a project is unreadable."""
    projects = filter(Path.is_dir, folder.iterdir()) if folder.exists() else ()
    paths = (path for project in projects for path in project.iterdir() if path.name.endswith(suffix))
    names = (Name(path.parent.name, path.name.removesuffix(suffix)) for path in paths if suffix or path.is_dir())
    return [name for name in names if all(map(is_valid_part, name))]


def _size(path: Path) -> int:
    """The disk that a file or a tree takes, as far as it can be read."""
    total, waiting = 0, [os.fspath(path)]
    while waiting:
        with suppress(OSError):
            total += os.lstat(here := waiting.pop()).st_blocks * 512
            if not os.path.islink(here):
                waiting += [os.path.join(here, name) for name in os.listdir(here)]
    return total
