"""Tell the next result, on any backend and in any process, that background processes were lost.

A note is a file. Its writer keeps it locked for as long as it is not yet true, so a crash delivers it.
"""

import os
from contextlib import suppress
from pathlib import Path

from workstead._fs.last_use import LEFT_RUNNING, has_left_running
from workstead._fs.last_use import note_use as note_use
from workstead._host.locks import FileLock


class Note:
    """Without room on the disk, it says nothing."""

    def __init__(self, folder: Path, if_we_die: str) -> None:
        self._path = folder / LEFT_RUNNING / os.urandom(8).hex()
        self._lock = FileLock(self._path)
        with suppress(OSError):
            self._path.parent.mkdir(exist_ok=True)
            self._lock.acquire()
            self._write(if_we_die)

    def deliver(self, text: str | None = None) -> None:
        with self._lock, suppress(OSError):
            if text and self._lock.held:
                self._write(text)

    def withdraw(self) -> None:
        with self._lock, suppress(OSError):
            self._path.unlink()

    def _write(self, text: str) -> None:
        fd = self._lock.fileno()
        os.ftruncate(fd, os.pwrite(fd, text.encode(), 0))
        os.fsync(fd)


def take(folder: Path) -> list[str]:
    """The notes that have come true. Each is given out once."""
    try:
        names = os.listdir(f"{folder}/{LEFT_RUNNING}") if has_left_running(folder) else []
    except OSError:
        return []
    if names:
        note_use(folder)
    texts = []
    for name in names:
        path = folder / LEFT_RUNNING / name
        with FileLock(path) as lock, suppress(OSError):
            if lock.acquire(wait=False):
                text = path.read_text("utf-8", "replace")
                path.unlink()
                texts.append(text)
    return list(dict.fromkeys(filter(None, texts)))
