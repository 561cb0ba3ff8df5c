"""Find idle workspaces, and move their databases to a bucket.

The object is the database byte for byte, without its layers, so a fork costs only what it has changed.
"""

import os
import shutil
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from workstead._audit.drain import drain
from workstead._audit.log import Log
from workstead._errors import BusyError
from workstead._fs.mirror import seal
from workstead._fs.mirror.directory import DIRECTORY, INDEX
from workstead._fs.mirror.tenancy import Tenancy
from workstead._fs.mounts.mounted import CACHES
from workstead._fs.scratch import Scratch
from workstead._home.bucket import leftovers, objects
from workstead._home.bucket.marker import Marker, Place
from workstead._home.bucket.returning import bring_back
from workstead._home.compression import compressed, pieces_of
from workstead._home.layout import DATABASE, OPEN_LOCK, Layout, valid_names_in
from workstead._home.names import Name
from workstead._host.directory import sync
from workstead._store import Store
from workstead._store.layers import digest_of
from workstead._store.outbox import Counters, Outbox


def unused_since(layout: Layout, moment: float) -> list[Name]:
    """Those on this disk that nobody has opened or closed since then. It opens no file."""
    top = layout.path / "workspaces"
    return [
        Name(project, name)
        for project in valid_names_in(top)
        for name in valid_names_in(top / project)
        if _is_unused(f"{top}/{project}/{name}", moment)
    ]


def _is_unused(folder: str, moment: float) -> bool:
    try:
        written = os.stat(f"{folder}/{DATABASE}").st_mtime
    except OSError:
        return False
    try:
        return os.stat(f"{folder}/{OPEN_LOCK}").st_mtime <= moment
    except OSError:  # a fork that was never opened
        return written <= moment


class Departure:
    """Call `copy`, `upload` and `finish`, then in any case `close`. `BusyError` means that it is in use, and stays.

    Nothing is held during the upload, so whoever wants the workspace then does not wait for the bucket.
    """

    def __init__(self, layout: Layout, name: Name, url: str, unused_since: float) -> None:
        self._layout = layout
        self._name = name
        self._folder = layout.folder(name)
        self._url = url
        self._unused_since = unused_since
        self._resources = ExitStack()

    def copy(self) -> None:
        layout, name = self._layout, self._name
        if not _is_unused(str(self._folder), self._unused_since):
            raise self._in_use()
        with self._alone():
            if layout.is_archived(name):
                raise self._in_use()
            bring_back(layout, name)  # for a marker that a crash left beside the database
            with closing(layout.store(name)) as store:
                drain(store, Log(layout.path, str(name)))
                store.database.query("PRAGMA wal_checkpoint(TRUNCATE)")
                marker = _described(store, leftovers.new_place(layout, name, self._url))
            self._bench = self._resources.enter_context(layout.workbench())
            shutil.copyfile(self._whole_database(), self._bench / DATABASE)
        self._marker = marker._replace(sha256=digest_of(self._bench / DATABASE))

    def upload(self, give_up: Callable[[], bool] = lambda: False) -> None:
        """It is then read back whole: what counts is that it can come back."""

        def watched(pieces: Iterator[bytes]) -> Iterator[bytes]:
            for piece in pieces:
                if give_up():
                    raise self._in_use()
                yield piece

        place = self._marker.place
        self._resources.enter_context(leftovers.noted(self._layout, self._name, place, required=True))
        objects.put(place, compressed(watched(pieces_of(self._bench / DATABASE))))
        deque(watched(objects.get(place, self._marker.sha256, f"The upload of {self._name}")), maxlen=0)

    def finish(self) -> None:
        with self._alone():
            if self._layout.is_archived(self._name) or digest_of(self._whole_database()) != self._marker.sha256:
                raise self._in_use()
            self._drop_caches()
            self._marker.write(self._folder, self._bench)
            (self._folder / DATABASE).unlink()
            sync(self._folder)

    def close(self) -> None:
        self._resources.close()

    @contextmanager
    def _alone(self) -> Iterator[None]:
        with self._layout.hold(self._name, alone=True), Tenancy(self._folder).ownership as ownership:
            if not ownership.acquire(wait=False):
                raise self._in_use()
            yield

    def _whole_database(self) -> Path:
        """Only while holding it alone may its file be opened: closing that drops this process's SQLite locks."""
        if (self._folder / f"{DATABASE}-wal").exists():
            raise self._in_use()
        return self._folder / DATABASE

    def _drop_caches(self) -> None:
        """They go with the workbench, when nobody is waiting. A mount keeps its listing, and so its version."""
        folder = self._folder
        (folder / INDEX).unlink(missing_ok=True)
        seal.take_off(folder / INDEX)
        trees = [folder / DIRECTORY, Scratch(folder).directory, *folder.glob(f"{CACHES}/*/files")]
        for number, tree in enumerate(filter(Path.exists, trees)):
            tree.chmod(0o700)  # moving a folder writes to it
            tree.rename(self._bench / str(number))

    def _in_use(self) -> BusyError:
        return BusyError(f"{self._name} is in use, so it was not archived.")


def _described(store: Store, place: Place) -> Marker:
    return Marker(
        place,
        sha256="",
        settings={key: store.setting(key) for key in ("layers", "backends", "ttl")},
        last_step=max((step.at for step in store.steps.before(None, 1)), default=0),
        stored_bytes=store.steps.bytes_at(store.steps.head()),
        counters=Counters(store.database).all(),
        audit=Outbox(store.database).state(),
    )
