"""Write entries into a folder on the host. An earlier export may have left links there, so none is followed."""

import errno
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import groupby
from pathlib import Path

from workstead._errors import file_error
from workstead._fs.guard import HomeGuard
from workstead._fs.transfer.entries import Entry
from workstead._host.directory import change_mode, entered, write_sparsely


def write_folder(root: Path, entries: Iterable[Entry], guard: HomeGuard) -> None:
    """`root` exists and has no link in it. Parents come before their children."""
    directories = []
    for folder, siblings in groupby(entries, _folder_of):
        with ExitStack() as stack:
            with _naming(root, folder):
                fd = stack.enter_context(entered(root, folder, writing=True))
            for entry in siblings:
                with _naming(root, entry.name):
                    _place(root, fd, entry, guard)
                if stat.S_ISDIR(entry.mode):
                    directories.append(entry._replace(data=()))
    # Last and deepest first: filling a directory moves its time, and its mode may forbid it.
    for folder, siblings in groupby(reversed(directories), _folder_of):
        with _naming(root, folder), entered(root, folder) as fd:
            for entry in siblings:
                name = os.path.basename(entry.name)
                change_mode(fd, name, stat.S_IMODE(entry.mode))
                os.utime(name, ns=(entry.mtime_ns, entry.mtime_ns), dir_fd=fd, follow_symlinks=False)


def temporary_name() -> bytes:
    return b".workstead-" + os.urandom(8).hex().encode()


def _place(root: Path, fd: int, entry: Entry, guard: HomeGuard) -> None:
    name = os.path.basename(entry.name)
    try:
        old = os.lstat(name, dir_fd=fd)
    except FileNotFoundError:
        old = None
    if old is not None and guard.covers(old):
        raise guard.refusal(os.path.join(bytes(root), entry.name))
    was_directory = old is not None and stat.S_ISDIR(old.st_mode)
    if stat.S_ISDIR(entry.mode):
        if old is not None and not was_directory:
            os.unlink(name, dir_fd=fd)
        if not was_directory:
            os.mkdir(name, 0o700, dir_fd=fd)
        return
    draft = name if old is None else temporary_name()  # what is there stays until its successor is whole
    try:
        _create(root, fd, draft, entry)
        if was_directory:
            os.rmdir(name, dir_fd=fd)
        if draft != name:
            os.rename(draft, name, src_dir_fd=fd, dst_dir_fd=fd)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft, dir_fd=fd)
        raise


def _create(root: Path, fd: int, name: bytes, entry: Entry) -> None:
    if entry.same_as is not None:
        folder, first = os.path.split(entry.same_as)
        try:
            with entered(root, folder) as source:
                os.link(first, name, src_dir_fd=source, dst_dir_fd=fd, follow_symlinks=False)
            return
        except OSError as error:
            if error.errno not in (errno.EPERM, errno.EXDEV, errno.EMLINK, errno.ENOTSUP):
                raise  # otherwise this file system cannot link them, and a copy will do
    if stat.S_ISLNK(entry.mode):
        os.symlink(b"".join(entry.data), name, dir_fd=fd)
    else:
        file = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=fd)
        try:
            write_sparsely(file, entry.data)
            os.fchmod(file, stat.S_IMODE(entry.mode))
        finally:
            os.close(file)
    os.utime(name, ns=(entry.mtime_ns, entry.mtime_ns), dir_fd=fd, follow_symlinks=False)


def _folder_of(entry: Entry) -> bytes:
    return entry.name.rpartition(b"/")[0]


@contextmanager
def _naming(root: Path, name: bytes) -> Iterator[None]:
    """Calls by descriptor fail with a bare name, or none. Give the whole path."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise file_error(error.errno, os.path.join(bytes(root), name)) from None
