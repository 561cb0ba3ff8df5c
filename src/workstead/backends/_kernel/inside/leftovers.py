"""What a script would finish as it exits, and a cell leaves as it is: open files, threads and processes."""

from __future__ import annotations

import fcntl
import gc
import io
import os
import resource
import stat
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .keeper import MARK_LIMIT

_BUFFERING = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)


class Leftovers:
    def __init__(self, notice: Callable[[str], None]) -> None:
        self._notice = notice
        self._files: weakref.WeakSet[Any] = weakref.WeakSet()
        self._searched_for: tuple[set[tuple[int, int]], int] = (set(), 0)
        self._paths: dict[tuple[int, int], str] = {}  # of the files that the last cell left open
        self._threads: weakref.WeakSet[threading.Thread] = weakref.WeakSet([threading.main_thread()])

    def flush_files(self) -> None:
        """The kernel ends without warning, so a buffer that is not written now may never be."""
        writable = _open_for_writing()
        self._tell_of_removed(writable)
        if not (numbers := {fd for fd, _ in writable}):
            return
        # The search takes as long as the heap is large, so it is repeated only when the open files change.
        if (writable, len(self._open_files(numbers))) != self._searched_for:
            self._files = weakref.WeakSet(found for found in gc.get_objects() if issubclass(type(found), _BUFFERING))
            self._searched_for = (writable, len(self._open_files(numbers)))
        for file, fd in self._open_files(numbers):
            try:
                file.flush()
            except ValueError:  # a thread has just closed it
                continue
            except OSError as error:
                self._notice(f"What is buffered for {getattr(file, 'name', fd)!r} was not written: {error.strerror}.")

    def _open_files(self, numbers: set[int]) -> list[tuple[Any, int]]:
        found = []
        for file in self._files:
            with suppress(Exception):  # closed, detached, or over something that is no file
                if (fd := file.fileno()) in numbers:
                    found.append((file, fd))
        return found

    def _tell_of_removed(self, writable: set[tuple[int, int]]) -> None:
        before, self._paths = self._paths, {}
        for key in writable:
            with suppress(OSError):
                path = os.readlink(f"/proc/self/fd/{key[0]}")
                if os.path.exists(path):
                    self._paths[key] = path
                elif before.get(key, "").startswith("/workspace/"):
                    self._notice(
                        f"{before[key]} was removed or replaced while the kernel had it open, "
                        "so what is written to that open file is not saved. Open it again."
                    )

    def tell_of_running(self, client_pid: int) -> None:
        threads = [thread for thread in threading.enumerate() if not thread.daemon and thread not in self._threads]
        self._threads.update(threads)
        if threads or _has_processes(client_pid):
            self._notice(
                "Threads or processes that this cell started have not ended. "
                "They are frozen between cells, so wait for them in a cell if you need what they do."
            )


def _open_for_writing() -> set[tuple[int, int]]:
    """The descriptor and inode of each such regular file."""
    found = set()
    for fd in map(int, os.listdir("/proc/self/fd")):
        with suppress(OSError):
            status = os.fstat(fd)
            if stat.S_ISREG(status.st_mode) and fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY:
                found.add((fd, status.st_ino))
    return found


def _has_processes(client_pid: int) -> bool:
    mark = resource.getrlimit(MARK_LIMIT)[0]
    for pid in {int(name) for name in os.listdir("/proc") if name.isdigit()} - {1, os.getpid(), client_pid}:
        with suppress(OSError):
            if resource.prlimit(pid, MARK_LIMIT)[0] == mark:
                with open(f"/proc/{pid}/cmdline", "rb") as file:
                    command = file.read()  # empty once it has ended
                if command and b"multiprocessing.resource_tracker" not in command:
                    return True
    return False
