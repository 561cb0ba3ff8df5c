"""Keeps what a new owner has to download in proportion to the workspace, beside its writers and not in their way."""

import json
import logging
import os
import shutil
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import IO, TYPE_CHECKING

from workstead._audit import totals
from workstead._errors import Error, UnconfirmedError
from workstead._fleet import parts
from workstead._fleet.heads import Head
from workstead._host.timers import Timer
from workstead._store.changes import Change

if TYPE_CHECKING:
    from workstead._fleet.replica import Replica

MOST_SMALL_PARTS = 32  # among the recent, and again in the manifest
_SMALL_BYTES = 1 << 20  # from here on, a part costs more to transfer than to ask for
_SLACK_BYTES = 1 << 20
_PAUSE_SECONDS = 5.0


class Compactor:
    def __init__(self, replica: "Replica", folder: Path) -> None:
        self._copies = folder / "recent-parts"
        self._replica = replica
        self._tenure = replica.tenure
        self._at_work = threading.Lock()
        self._rewritten: Head | None = None  # what the head is while nothing has followed the last rewrite
        self.owes_a_sweep = bool(self._tenure.head.summary.get("unswept"))

    def keep_copy(self, part: str, file: IO[bytes]) -> None:
        """Of one that will soon be joined to others, to save a request then."""
        with suppress(OSError):
            if file.seek(0, os.SEEK_END) < _SMALL_BYTES:
                file.seek(0)
                self._copies.mkdir(0o700, exist_ok=True)
                (self._copies / part).write_bytes(file.read())

    def consider(self, present_bytes: int) -> None:
        """Under the replica's lock."""
        head = self._tenure.head
        is_mostly_dead = head.weight > 2 * present_bytes + _SLACK_BYTES
        if (is_mostly_dead or len(head.recent) >= MOST_SMALL_PARTS) and self._at_work.acquire(blocking=False):
            Timer(0, lambda: self._work(is_mostly_dead))

    def start_over(self, changes: Iterable[Change]) -> None:
        """Under the replica's lock: replace every part with these changes, which leave no database."""
        tenure = self._tenure
        with parts.scratch_file(self._replica.scratch) as file:
            weight, listed = parts.write(file, changes), self._upload(file)
        epoch, manifest = tenure.head.epoch, self._listing(listed)
        tenure.commit(Head(epoch, tenure.node, manifest=manifest, weight=weight, summary={"unswept": True}))
        self.owes_a_sweep = True
        self.sweep_if_owed()

    def sweep_if_owed(self) -> None:
        """While nothing else is being uploaded. Until this has worked, the head says so, and gc comes back to it."""
        with suppress(UnconfirmedError):
            if self.owes_a_sweep:
                head = self._tenure.head
                named = [head.manifest, *parts.compacted(self._tenure, head), *head.recent]
                self._sweep(parts.sizes(self._tenure), named)
                self.owes_a_sweep = False

    def purge(self) -> None:
        """Leave nothing in the bucket that the database no longer has."""
        with self._at_work:
            if self._tenure.head != self._rewritten:
                self._rewrite()

    def _work(self, is_mostly_dead: bool) -> None:
        try:
            self._rewrite() if is_mostly_dead else self._join()
            totals.count("compactions", 1)
        except UnconfirmedError:  # a later commit brings another try
            time.sleep(_PAUSE_SECONDS)
        except (OSError, Error) as error:
            if self._tenure.head.exists and not self._tenure.is_over:
                logging.getLogger("workstead.server").warning("%s was not compacted: %s", self._tenure.name, error)
            time.sleep(_PAUSE_SECONDS)
        finally:
            self._at_work.release()

    def _rewrite(self) -> None:
        with parts.scratch_file(self._replica.scratch) as file:
            with self._replica.whole() as (head, changes):
                weight = parts.write(file, changes)
            listed = self._upload(file)
        self._replace(head, listed, weight, parts.sizes(self._tenure))
        self._rewritten = head._replace(manifest=self._tenure.head.manifest, recent=(), weight=weight)

    def _join(self) -> None:
        tenure, head = self._tenure, self._tenure.head
        sizes, kept = parts.sizes(tenure), parts.compacted(tenure, head)
        loose = {part: sizes.get(part, 0) for part in head.recent}
        if sum(size < _SMALL_BYTES for size in kept.values()) >= MOST_SMALL_PARTS:
            kept, loose = {}, kept | loose
        for is_small, group in groupby(loose.items(), lambda each: each[1] < _SMALL_BYTES):
            if len(neighbours := list(group)) == 1 or not is_small:
                kept.update(neighbours)
                continue
            with parts.scratch_file(self._replica.scratch) as joined:
                for file in parts.downloaded(tenure, neighbours, self._replica.scratch, self._copies):
                    shutil.copyfileobj(file, joined)
                kept |= self._upload(joined)
        self._replace(head, kept, head.weight, sizes)

    def _replace(self, old: Head, new: dict[str, int], weight: int, listed: Iterable[str]) -> None:
        """The parts `new` take the place of those in `old`. `listed` was in the bucket before this call."""
        tenure, manifest, count = self._tenure, self._listing(new), len(old.recent)
        with self._replica.lock:
            now = tenure.head
            if (now.manifest, now.recent[:count]) != (old.manifest, old.recent):  # it was deleted meanwhile
                self._sweep([manifest, *new], [])
                return
            weight += now.weight - old.weight
            tenure.commit(now._replace(manifest=manifest, recent=now.recent[count:], weight=weight))
        for part in old.recent:
            (self._copies / part).unlink(missing_ok=True)
        self._sweep(listed, [manifest, *new, *now.recent[count:]])

    def _sweep(self, listed: Iterable[str], kept: Iterable[str | None]) -> None:
        """What a confirmed head does not name, no later one will, unless it is of a later epoch."""
        epochs = {part: part.partition("-")[0] for part in set(listed).difference(kept)}
        ours = [part for part, epoch in epochs.items() if epoch.isdigit() and int(epoch) <= self._tenure.head.epoch]
        self._tenure.bucket.delete(*map(self._tenure.key_of, ours))

    def _upload(self, file: IO[bytes]) -> dict[str, int]:
        """The new part, with its size."""
        self._tenure.bucket.upload(self._tenure.key_of(part := self._tenure.new_part()), file)
        return {part: file.seek(0, os.SEEK_END)}

    def _listing(self, listed: dict[str, int]) -> str:
        manifest = f"{self._tenure.new_part()}.json"
        self._tenure.bucket.put(self._tenure.key_of(manifest), json.dumps(list(listed.items())).encode())
        return manifest
