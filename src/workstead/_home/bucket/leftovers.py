"""Notes of objects that may have to be removed, so that neither a crash nor an outage leaves one behind for good.

A note is written before an object is uploaded, and before its marker goes. Whoever is at work holds it locked.
Once it is free, the object is removed, unless the workspace's marker names it.
"""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from workstead._audit.warn import warn
from workstead._errors import Error
from workstead._home.bucket import objects
from workstead._home.bucket.marker import Place, read_marker
from workstead._home.layout import Layout
from workstead._home.names import Name
from workstead._host.directory import make_private, sync
from workstead._host.locks import FileLock

LEFTOVERS = "leftovers"


def new_place(layout: Layout, name: Name, url: str) -> Place:
    """No key is used twice, so nothing in the bucket is ever overwritten."""
    return Place(url, f"{name.project}+{name.name}+{os.urandom(12).hex()}.db.gz", _identity(layout))


@contextmanager
def noted(layout: Layout, name: Name, place: Place, *, required: bool = False) -> Iterator[None]:
    """The object goes after the block, unless the marker then names it. Only a `required` note needs room on disk."""
    note = layout.path / LEFTOVERS / f"{os.urandom(8).hex()}.json"
    with FileLock(note) as lock:
        try:
            make_private(note.parent)
            lock.acquire()
            note.write_text(json.dumps({"workspace": str(name), "place": place._asdict()}))
            sync(note)
            sync(note.parent)
        except OSError:
            if required:
                raise
        try:
            yield
        finally:
            try:
                _settle(layout, name, place, note)
            except (OSError, Error) as error:
                warn(f"An old copy of {name} may still be in the bucket, until `workstead gc` removes it. {error}")


def sweep(layout: Layout) -> dict[str, str]:
    """Returns why any object had to stay, by its bucket."""
    problems: dict[str, str] = {}
    for note in layout.path.glob(f"{LEFTOVERS}/*.json"):
        with FileLock(note) as lock:
            if not lock.acquire(wait=False):
                continue
            try:
                saved = json.loads(note.read_bytes())
            except ValueError:  # its writer died before it did anything
                note.unlink()
                continue
            name, place = Name.parse(saved["workspace"]), Place(**saved["place"])
            try:
                if place.url not in problems:  # each try of a dead one takes seconds
                    _settle(layout, name, place, note)
            except (OSError, Error) as error:
                problems[place.url] = str(error)
    return problems


def _settle(layout: Layout, name: Name, place: Place, note: Path) -> None:
    if (marker := read_marker(layout.folder(name))) is None or marker.place != place:
        if place.home == _identity(layout):
            objects.remove(place)
        else:
            warn(f"{place.key} stays in the bucket, since this home is a copy of the one that put it there.")
    with suppress(FileNotFoundError):
        note.unlink()


def _identity(layout: Layout) -> str:
    """A copy of a home, such as one made to try a restore, must not remove what the original still needs."""
    return hashlib.sha256(b"%d %s" % (layout.path.stat().st_ino, bytes(layout.path))).hexdigest()[:16]
