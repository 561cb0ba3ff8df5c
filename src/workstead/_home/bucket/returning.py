"""Get an archived workspace's database: for good, or only to look at."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from workstead._audit import totals
from workstead._home.bucket import leftovers, objects
from workstead._home.bucket.marker import MARKER, Marker, read_marker
from workstead._home.layout import DATABASE, Layout
from workstead._home.names import Name
from workstead._host.directory import sync, write_atomically
from workstead._host.locks import FileLock
from workstead._store import Store

_LOCK = "return.lock"


def bring_back(layout: Layout, name: Name) -> None:
    """While holding it. Of several who come at once, one does the work and the others wait."""
    folder = layout.folder(name)
    with FileLock(folder / _LOCK) as lock:
        lock.acquire()
        if (marker := read_marker(folder)) is None:
            return
        if not (folder / DATABASE).exists():
            began = time.perf_counter()
            with layout.workbench() as bench:
                _download(name, marker, folder / DATABASE, bench)
            totals.time("return", time.perf_counter() - began)
        sync(folder)  # whoever put the database there may have died before this
        with leftovers.noted(layout, name, marker.place):
            (folder / MARKER).unlink()
            sync(folder)


@contextmanager
def borrowed(layout: Layout, name: Name) -> Iterator[Store]:
    """As `Layout.opened`, but one that is archived stays so: this is then a copy, whose changes are thrown away."""
    with layout.hold(name), ExitStack() as stack:
        copy = None
        if layout.is_archived(name):
            with FileLock(layout.folder(name) / _LOCK) as lock:
                lock.acquire(shared=True)  # or its return could remove the object half way
                if marker := layout.marker(name):
                    bench = stack.enter_context(layout.workbench())
                    _download(name, marker, copy := bench / DATABASE, bench)
        yield stack.enter_context(closing(Store(copy, str(name), layout.layers) if copy else layout.store(name)))


def _download(name: Name, marker: Marker, path: Path, bench: Path) -> None:
    pieces = objects.get(marker.place, marker.sha256, f"{name} is archived, and its copy in the bucket")
    write_atomically(path, pieces, beside=bench)
