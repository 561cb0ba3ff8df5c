"""E2B's records in a fleet. The true one travels with its workspace. A copy in the bucket serves listings."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from workstead._errors import FormatError, UnconfirmedError
from workstead._fleet.cache import Cache
from workstead._home.names import Name
from workstead._home.sandboxes import KILLED, LIVING, names_among, sandbox_folder, sandbox_key
from workstead._host.timers import Timer
from workstead._server.e2b.records import Record, Records, parsed

if TYPE_CHECKING:
    from workstead._server.node.node import Node

_AT_ONCE = 16
_RETRY_SECONDS = 1.0


class NodeRecords(Records):
    def __init__(self, cache: Cache) -> None:
        super().__init__(cache)
        self._cache = cache

    def save(self, name: Name, record: Record) -> None:
        with self._sharing(name):
            super().save(name, record)

    def mark_killed(self, name: Name) -> None:
        with self._sharing(name):
            super().mark_killed(name)

    def update_copy(self, name: Name) -> None:
        """It is tried again until it works, or the workspace has left."""
        bucket = self._cache.bucket
        try:
            with suppress(FileNotFoundError), self._cache.holdings.changing(name):
                if not (holding := self._cache.holdings.get(name)) or holding.is_hollow or holding.tenure.is_over:
                    return
                if self.path(name, LIVING).exists():
                    bucket.put(sandbox_key(name, LIVING), self.path(name, LIVING).read_bytes())
                elif at := self.killed_at(name):
                    bucket.put(sandbox_key(name, KILLED), str(at).encode())
                    bucket.delete(sandbox_key(name, LIVING))
        except UnconfirmedError:
            Timer(_RETRY_SECONDS, lambda: self.update_copy(name))

    @contextmanager
    def _sharing(self, name: Name) -> Iterator[None]:
        """What the bucket does not confirm is put back, since the sandbox goes on as it was."""
        earlier = self.load(name)
        yield
        try:
            self._cache.share_files_of(name)
        except UnconfirmedError:
            self.path(name, KILLED).unlink(missing_ok=True)
            super().save(name, earlier) if earlier else self.forget(name)
            raise
        self.update_copy(name)

    def living(self, project: str | None) -> Iterator[tuple[Name, Record]]:
        """One with no owner times out only when it is next touched, but is shown as if it had."""
        for name, content in _copies(self._cache, project, LIVING):
            with suppress(FormatError):
                record, now = parsed(name, content), time.time()
                record = (
                    replace(record, is_paused=True) if record.pauses_on_timeout and record.ends_at < now else record
                )
                if not _has_ended(record, now):
                    yield name, record


def overdue(node: "Node") -> set[Name]:
    """The sandboxes that should by now have been killed, or deleted."""
    now, keep = time.time(), node.service.settings.keep_killed
    found = {name for name, at in _copies(node.cache, None, KILLED) if float(at) + keep < now}
    for name, content in _copies(node.cache, None, LIVING):
        with suppress(FormatError):
            found |= {name} if _has_ended(parsed(name, content), now) else set()
    return found


def _has_ended(record: Record, now: float) -> bool:
    ends_at = record.expires_at if record.is_paused else record.ends_at
    return ends_at is not None and ends_at < now


def _copies(cache: Cache, project: str | None, suffix: str) -> Iterator[tuple[Name, bytes]]:
    names = names_among((each.key for each in cache.bucket.list(sandbox_folder(project))), suffix)
    with ThreadPoolExecutor(_AT_ONCE, "workstead-download") as threads:
        copies = threads.map(lambda name: cache.bucket.get(sandbox_key(name, suffix)), names)
        yield from ((name, found.content) for name, found in zip(names, copies, strict=True) if found)
