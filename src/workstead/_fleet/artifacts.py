"""Each project's artifacts in the bucket: an index that only a swap changes, and the files that it names.

They have no owner. A node brings its copy up to date, changes it, and swaps the index. If another node came first
with a change to the same artifact, the copy is put back and the caller is told.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgpack

from workstead._errors import FormatError, UnconfirmedError
from workstead._fleet.bucket import Bucket, ChangedError, Found, unreachable
from workstead._fleet.founding import FORMAT
from workstead._git.artifacts.project import OvertakenError
from workstead._host.directory import make_private, remove_tree

_INDEXES = "artifacts/indexes"
_INLINE_BYTES = 256
_MOST_TRIES = 20
_FOLDERS = ("refs", "objects/info", "objects/pack")
_LAST = ("objects/info/packs", "HEAD", "packed-refs")  # in the order that readers, who take no lock, rely on

Stored = tuple[bytes | str, int]  # its content or the name of its object, and its mtime
Index = dict[str, dict[str, Stored]]  # by artifact, then by path
Stamp = tuple[int, int, int]


@dataclass
class _Copy:
    found: Found | None = None
    stored: dict[Stamp, Stored] = field(default_factory=dict)  # by stamp, so that a renamed artifact is not sent again
    is_current: bool = False


class Artifacts:
    """A `Keeper`."""

    def __init__(self, bucket: Bucket) -> None:
        self._bucket = bucket
        self._copies: dict[Path, _Copy] = {}

    def projects(self) -> list[str]:
        return [each.key.rpartition("/")[2] for each in self._bucket.list(_INDEXES)]

    def fetch(self, folder: Path) -> None:
        copy = self._copies.setdefault(folder, _Copy())
        while (found := self._bucket.get(f"{_INDEXES}/{folder.name}", copy.found)) != copy.found or not copy.is_current:
            was_tried, copy.found = found == copy.found, found
            copy.is_current = False
            if self._match(folder, copy, _index_in(found, folder.name)):
                copy.is_current = True
                return
            if was_tried:  # so it is not that a push has just replaced the file
                raise FormatError(f"The artifacts of {folder.name} in the bucket are damaged. Restore a backup.")

    @contextmanager
    def sharing(self, folder: Path) -> Iterator[None]:
        self.fetch(folder)
        copy = self._copies[folder]
        copy.is_current = False
        yield
        old, new, fresh = _index_in(copy.found, folder.name), Index(), list[str]()
        known, copy.stored = copy.stored, {}
        for artifact, stamps in _scan(folder).items():
            for path, stamp in stamps.items():
                stored = known.get(stamp) or (self._upload(folder, folder / artifact / path, fresh), stamp[1])
                new.setdefault(artifact, {})[path] = copy.stored[stamp] = stored
        if changed := [artifact for artifact in old.keys() | new.keys() if old.get(artifact) != new.get(artifact)]:
            self._swap(folder, copy, old, new, changed, fresh)
            self._delete(folder, _objects_in(old) - _objects_in(new))
        copy.is_current = _index_in(copy.found, folder.name) == new

    def _swap(self, folder: Path, copy: _Copy, old: Index, new: Index, changed: list[str], fresh: list[str]) -> None:
        found, in_doubt = copy.found, False
        for _ in range(_MOST_TRIES):
            theirs = _index_in(found, folder.name)
            if all(theirs.get(artifact) == new.get(artifact) for artifact in changed):
                return  # by a try whose answer was lost
            if any(theirs.get(artifact) != old.get(artifact) for artifact in changed):
                break
            merged = {name: files for name, files in theirs.items() if name not in changed}
            merged |= {name: new[name] for name in changed if name in new}
            content = msgpack.packb([FORMAT, os.urandom(8), merged])
            try:
                version = self._bucket.swap(f"{_INDEXES}/{folder.name}", content, found and found.version)
            except ChangedError as error:
                found, in_doubt = error.found, in_doubt or error.in_doubt
            else:
                copy.found = Found(content, version)
                return
        if in_doubt:
            raise unreachable()
        self._delete(folder, set(fresh))
        raise OvertakenError("Someone else changed the artifact at the same moment, so nothing was done. Try again.")

    def _match(self, folder: Path, copy: _Copy, index: Index) -> bool:
        """Make the folder as the index says. False if an object is missing."""
        present, draft = _scan(folder), folder / ".partial"
        for artifact, files in index.items():
            remove_tree(draft)
            stamps, place = present.get(artifact, {}), folder / artifact if artifact in present else draft / artifact
            for path in sorted(files, key=lambda path: _LAST.index(path) if path in _LAST else -1):
                if copy.stored.get(stamps.get(path, (0, 0, 0))) != files[path]:
                    for each in (draft, *(place / name for name in _FOLDERS)):
                        make_private(each)
                    if not self._download(folder, files[path], draft / ".file"):
                        return False
                    copy.stored[_stamp(draft / ".file")] = files[path]
                    (draft / ".file").rename(place / path)
            for path in stamps.keys() - files.keys():
                (place / path).unlink()
            place.rename(folder / artifact)
        for artifact in present.keys() - index.keys():
            remove_tree(draft)
            (folder / artifact).rename(draft)
        remove_tree(draft)
        copy.stored = {stamp: copy.stored[stamp] for stamps in _scan(folder).values() for stamp in stamps.values()}
        return True

    def _upload(self, folder: Path, path: Path, fresh: list[str]) -> bytes | str:
        if path.stat().st_size <= _INLINE_BYTES:
            return path.read_bytes()
        fresh.append(name := os.urandom(12).hex())
        with path.open("rb") as file:
            self._bucket.upload(_key(folder, name), file)
        return name

    def _download(self, folder: Path, stored: Stored, path: Path) -> bool:
        content, mtime_ns = stored
        with path.open("w+b") as file:
            if isinstance(content, bytes):
                file.write(content)
            elif not self._bucket.download(_key(folder, content), file):
                return False
        os.utime(path, ns=(mtime_ns, mtime_ns))
        return True

    def _delete(self, folder: Path, names: set[str]) -> None:
        with suppress(UnconfirmedError):  # that leaks only space
            self._bucket.delete(*(_key(folder, name) for name in names))


def _key(folder: Path, name: str) -> str:
    return f"artifacts/files/{folder.name}/{name}"


def _index_in(found: Found | None, project: str) -> Index:
    try:
        version, _, index = msgpack.unpackb(found.content, use_list=False) if found else (FORMAT, b"", {})
        if version > FORMAT:
            raise FormatError(f"The artifacts of {project} have format version {version}. Upgrade this node.")
        return dict(index)
    except (ValueError, TypeError):
        raise FormatError(f"The artifacts of {project} in the bucket are damaged. Restore a backup.") from None


def _objects_in(index: Index) -> set[str]:
    return {content for files in index.values() for content, _ in files.values() if isinstance(content, str)}


def _scan(folder: Path) -> dict[str, dict[str, Stamp]]:
    return {
        artifact.name: {str(path.relative_to(artifact)): _stamp(path) for path in artifact.rglob("*") if path.is_file()}
        for artifact in folder.iterdir()
        if artifact.name not in (".lock", ".partial")
    }


def _stamp(path: Path) -> Stamp:
    status = path.stat()
    return status.st_ino, status.st_mtime_ns, status.st_size
