"""Runs in progress, so that one which is cut short can be told from one that never began."""

import os
import threading
import time
from contextlib import suppress
from typing import NamedTuple

from workstead._host.locks import FileLock
from workstead._store.database import Database


class Started(NamedTuple):
    id: str
    at: float
    actor: str | None
    target: bytes
    backend: str
    owner: str


class Running:
    """Each row names a lock that its owner holds, and that the kernel lets go of when the owner dies."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._guard = threading.Lock()
        self._owner = ""
        self._alive: FileLock | None = None

    def add(self, id: str, actor: str | None, target: bytes, backend: str) -> None:
        """Not synced: after a power cut a run may be unknown, which is still not success."""
        with self._guard:
            if self._alive is None or not self._alive.held:
                self._owner = os.urandom(8).hex()
                self._alive = self._lock_of(self._owner)
                self._alive.acquire()
        with self._database.transaction(durable=False):
            row = (id, time.time(), actor, target, backend, self._owner)
            self._database.query("INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?)", row)

    def remove(self, id: str) -> None:
        with self._database.transaction(durable=False):
            self._database.query("DELETE FROM runs WHERE id = ?", (id,))

    def all(self) -> list[Started]:
        return [Started(*row) for row in self._database.query("SELECT * FROM runs ORDER BY at")]

    def orphans(self) -> list[Started]:
        return [run for run in self.all() if not self._lock_of(run.owner).is_taken()]

    def remove_dead_locks(self) -> None:
        for path in self._database.path.parent.glob("runner-*.lock"):
            with FileLock(path) as lock:
                if lock.acquire(wait=False):
                    path.unlink()

    def close(self) -> None:
        if self._alive is not None and self._alive.held:
            with suppress(OSError):
                self._database.path.with_name(f"runner-{self._owner}.lock").unlink()
            self._alive.release()

    def _lock_of(self, owner: str) -> FileLock:
        return FileLock(self._database.path.with_name(f"runner-{owner}.lock"))
