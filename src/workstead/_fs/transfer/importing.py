"""Import in two moves: unpack into a new, empty directory, then merge that into place.

The source can reach only what it brought itself, and all that can refuse it comes before the first change to
what was there. That holds in `/tmp` too, where nothing is staged.
"""

import errno
import os
import posixpath
import stat
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from workstead._errors import InvalidArgumentError, file_error
from workstead._fs import operations
from workstead._fs.guard import HomeGuard
from workstead._fs.mounts.source import guarded_source
from workstead._fs.mounts.urls import local_path
from workstead._fs.paths import PATH_MAX, AnyPath, to_bytes
from workstead._fs.policed import PolicedView
from workstead._fs.transfer.entries import Entry, Progress, archive_kind, escaping, reported
from workstead._fs.transfer.folder_reader import read_file, read_folder
from workstead._fs.transfer.folder_writer import temporary_name
from workstead._fs.transfer.remote import downloaded, read_source
from workstead._fs.view import DIRECTORY_MODE, LINK_MODE, View
from workstead._fs.volume import Spot
from workstead._store import alike

Entries = Generator[Entry, None, None]


def import_from(
    view: PolicedView,
    source: str | os.PathLike[str],
    path: AnyPath,
    progress: Progress | None,
    options: Mapping[str, Any],
) -> None:
    with opened_source(source, options, HomeGuard(view.scratch.folder)) as (read, is_single):
        import_entries(view, read(), to_bytes(path), is_single, progress)


@contextmanager
def opened_source(
    source: str | os.PathLike[str], options: Mapping[str, Any], guard: HomeGuard
) -> Iterator[tuple[Callable[[], Entries], bool]]:
    """A function that gives the source's entries, and whether it is a single file."""
    if not (isinstance(source, str) and "://" in source):
        yield _on_the_host(source, guard)
    elif local := local_path(source):
        yield _on_the_host(Path(local), guard)
    elif (remote := guarded_source(source, options, guard)).is_file():
        with downloaded(remote) as copy:
            yield _on_the_host(Path(copy), guard)
    else:
        yield partial(read_source, remote), False


def import_entries(
    view: PolicedView, entries: Entries, path: bytes, is_single: bool, progress: Progress | None
) -> None:
    """Into the directory `path`. A single file takes that name instead, unless it is a directory's."""
    folder, name = posixpath.split(path)
    if is_single and name not in (b"", b".", b"..") and not (_exists(view, path) and view.locate(path).node.is_dir):
        entries, path = _renamed(entries, name), folder or b"."
    _import(view, entries, path, progress)


def _renamed(entries: Entries, name: bytes) -> Entries:
    with closing(entries):
        for count, entry in enumerate(entries):
            if count or not stat.S_ISREG(entry.mode):
                raise InvalidArgumentError("What was sent as a single file is something else. Nothing was imported.")
            yield entry._replace(name=name)


def _import(view: PolicedView, entries: Entries, target: bytes, progress: Progress | None) -> None:
    nearest = _nearest_directory(view, target)
    holding = view.child(nearest, temporary_name())._replace(given=target)
    with view.provisionally(holding.path):
        holding = view.create(holding, DIRECTORY_MODE)
        try:
            with closing(entries):
                stated = _unpack(view, holding, reported(entries, progress))
            if _exists(view, target):
                stated.pop(b"", None)  # a directory that was there keeps its own mode
            operations.mkdir(view, target, parents=True, exist_ok=True)
            _merge(view, holding, view.locate(target), stated)
        finally:
            view.unlink(holding)


def _on_the_host(source: str | os.PathLike[str], guard: HomeGuard) -> tuple[Callable[[], Entries], bool]:
    status, host_path = os.stat(source), os.fsencode(source)
    guard.require_outside(host_path)
    if stat.S_ISDIR(status.st_mode):
        return partial(read_folder, host_path, guard), False
    if guard.covers(status):
        raise guard.refusal(host_path)
    if not stat.S_ISREG(status.st_mode):
        raise InvalidArgumentError(f"{source} is a FIFO, a socket or a device. Import a file, a folder or an archive.")
    if (kind := archive_kind(host_path)) == "zip":
        from workstead._fs.transfer.zip_format import read_zip

        return partial(read_zip, host_path), False
    if kind:
        from workstead._fs.transfer.tar_format import read_tar

        return partial(read_tar, host_path), False
    return partial(read_file, host_path, os.path.basename(host_path), status), True


def _exists(view: View, path: bytes) -> bool:
    with suppress(FileNotFoundError):
        return view.locate(path).found is not None
    return False


def _nearest_directory(view: View, path: bytes) -> Spot:
    while path and not _exists(view, path):
        if posixpath.basename(path) == b"..":
            raise file_error(errno.ENOENT, path)
        path = posixpath.dirname(path) or b"."
    return view.locate(path)


def _unpack(view: View, top: Spot, entries: Iterable[Entry]) -> dict[bytes, Entry]:
    """Returns the directories' own entries, whose modes and times have to wait until they are filled."""
    directories, stated = {b"": top}, {}
    for entry in entries:
        name = _confined(entry.name, entry.name, "leads outside the archive")
        is_directory = stat.S_ISDIR(entry.mode)
        if is_directory:
            stated[name] = entry
        if name in directories:
            if not is_directory:
                raise file_error(errno.EISDIR, entry.name, "the archive also has a directory of this name")
            continue
        folder, _, last = name.rpartition(b"/")
        spot = view.child(directories.get(folder) or _made(view, directories, folder, entry), last)
        original = None if entry.same_as is None else _original(view, directories, entry.same_as, entry)
        if spot.found is not None:  # the later of two entries with one name wins, as in tar
            if original is not None and original.path == spot.path:
                continue
            view.unlink(spot)
            spot = spot._replace(found=None)
        if is_directory:
            directories[name] = view.create(spot, DIRECTORY_MODE)
        elif original is not None:
            view.link(original, spot)
        elif stat.S_ISLNK(entry.mode):
            view.create(spot, LINK_MODE, [link_target(entry)], entry.mtime_ns)
        else:
            view.create(spot, entry.mode, entry.data, entry.mtime_ns)
    return stated


def _confined(name: bytes, culprit: bytes, how: str) -> bytes:
    names = name.split(b"/")
    if name.startswith(b"/") or b".." in names:
        raise escaping(culprit, how)
    return b"/".join(part for part in names if part not in (b"", b".")) if b"" in names or b"." in names else name


def _made(view: View, directories: dict[bytes, Spot], folder: bytes, entry: Entry) -> Spot:
    """A directory that the archive uses without listing it."""
    here, path = directories[b""], b""
    for name in folder.split(b"/"):
        path = posixpath.join(path, name)
        if path not in directories:
            spot = view.child(here, name)
            if spot.found is not None and spot.found.is_link:
                raise escaping(entry.name, "leads through a link")
            if spot.found is not None:
                raise file_error(errno.ENOTDIR, entry.name)
            directories[path] = view.create(spot, DIRECTORY_MODE)
        here = directories[path]
    return here


def _original(view: View, directories: dict[bytes, Spot], name: bytes, entry: Entry) -> Spot:
    how = "is a hard link to something outside the archive"
    folder, _, last = _confined(name, entry.name, how).rpartition(b"/")
    if not last or folder not in directories or (spot := view.child(directories[folder], last)).found is None:
        raise escaping(entry.name, how)
    return spot


def link_target(entry: Entry) -> bytes:
    target = b""
    for piece in entry.data:
        if len(target := target + piece) > PATH_MAX:
            break
    if not 0 < len(target) <= PATH_MAX or b"\0" in target:
        raise file_error(errno.EINVAL, entry.name, "the link's target is not a path")
    return target


def _merge(view: View, source: Spot, target: Spot, stated: dict[bytes, Entry]) -> None:
    for new, old in _moves(view, source, target, stated):
        if old.found is not None:
            view.unlink(old)
        view.move(new, old._replace(found=None))
    directories = {b"": target}
    for name in stated:
        path = b""
        for part in name.split(b"/") if name else []:
            parent, path = directories[path], path + b"/" + part if path else part
            if path not in directories:
                directories[path] = view.child(parent, part)
    for name in sorted(stated, reverse=True):
        view.set_mode(directories[name], stated[name].mode)
        view.set_time(directories[name], stated[name].mtime_ns)


def _moves(view: View, source: Spot, target: Spot, stated: dict[bytes, Entry]) -> list[tuple[Spot, Spot]]:
    """What has to move where. Only directories that both sides have are entered."""
    moves, waiting = [], [(source, target)]
    while waiting:
        from_directory, to_directory = waiting.pop()
        for new in view.children(from_directory):
            old = view.child(to_directory, new.name)
            name, node, there = new.path[len(source.path) + 1 :], new.node, old.found
            if there is None:
                moves.append((new, old))
            elif there.is_dir and node.is_dir:
                waiting.append((new, old))
            elif there.is_dir and view.children(old):
                raise file_error(errno.EISDIR, old.given, "a file would replace it, so nothing was imported")
            elif there.is_link and node.is_dir and name not in stated:
                raise escaping(next(view.descendants(new)).path[len(source.path) + 1 :], "leads through a link")
            elif not (alike(node, there) and node.mtime_ns == there.mtime_ns and node.links == there.links == 1):
                moves.append((new, old))
    return moves
