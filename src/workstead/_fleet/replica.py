"""A workspace on its owner's disk, and how each change to it gets to the bucket first.

Triggers note the rows that a transaction touches. They are sent while it is still open, and it is rolled back unless
the head then takes them. So nobody ever reads here what the bucket has not confirmed.
"""

import itertools
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from workstead._audit import totals
from workstead._errors import Error
from workstead._fleet import parts
from workstead._fleet.compaction import Compactor
from workstead._fleet.companions import Companions, Stock
from workstead._fleet.heads import Head
from workstead._fleet.tenure import Tenure
from workstead._home.layout import DATABASE, Layout
from workstead._host.timers import Timer
from workstead._store import changes
from workstead._store.changes import Change
from workstead._store.database import Database
from workstead._store.layers import open_layers
from workstead._store.patches import Key
from workstead._store.summary import summary_of

# Changes stay in the head, which is one request, until sending them again with each commit would cost more than two.
_TAIL_BYTES = 1024
_TAIL_BYTES_AT_A_START = 8192  # of a run, whose end then has two requests left of its three
_TAIL_WEIGHT = 16384
_RETRY_SECONDS = 0.5


class Replica:
    """The `Follower` of every connection to the workspace's database."""

    triggers = changes.triggers("touched")

    def __init__(self, layout: Layout, tenure: Tenure) -> None:
        self.tenure = tenure
        self.lock = threading.RLock()
        self.companions = Companions(layout.path, tenure.name)
        self.scratch = layout.path / "work"
        self._layout = layout
        self._name = str(tenure.name)
        self._path = layout.folder(tenure.name) / DATABASE
        self.compactor = Compactor(self, self._path.parent)
        # How this disk may differ from the parts. The head's tail has what was known at the last commit.
        self._touched = defaultdict[str, set[Key]](set)
        self._in_parts = Stock()
        self._have_files_changed = False
        self._sent: dict[str, set[Key]] = {}  # by a transaction that has yet to commit here
        self._is_confirmed = False
        self._tables: set[str] = set()  # that the present transaction has changed, but for the audit's own
        self.is_in_doubt = False  # the bucket may have a change that was rolled back here, or lack one that was not

    def touched(self, table: str, *key: Any) -> None:
        self._touched[table].add(key)
        if table not in ("outbox", "counters") and key != ("audit",):
            self._tables.add(table)

    @contextmanager
    def turn(self) -> Iterator[None]:
        with self.lock:
            self._tables = set()
            try:
                yield
            except BaseException:
                for table, keys in self._sent.items():  # this disk failed, so the next commit takes them back
                    self._touched[table] |= keys
                if self._is_confirmed and self._tables:
                    self._doubt()
                raise
            finally:
                self._sent, self._is_confirmed = {}, False

    def confirm(self, database: Database) -> None:
        with self._doubting() if self._tables else nullcontext():
            self._sent = self._send(database, _TAIL_BYTES_AT_A_START if self._tables == {"runs"} else _TAIL_BYTES)
        self._is_confirmed = True

    def settle(self) -> None:
        """Make the bucket agree with this disk, so that what a caller then sees here is what will last."""
        with self.lock:
            if self.is_in_doubt:
                self.send_files()

    def restore(self, path: Path | None) -> None:
        """Write the companions, and the database at `path` if there is one."""

        def of_the_database() -> Iterator[Change]:
            return itertools.filterfalse(self.companions.make, parts.changes_in(self.tenure, self.scratch))

        head = self.tenure.head
        if path is None:
            list(of_the_database())
        else:
            with self._layers(head.summary["layers"]) as below:
                changes.build(path, self._name, below, of_the_database())
        if head.tail:  # nothing here knows which rows those were, so they become a part as they are
            self.tenure.bucket.put(self.tenure.key_of(part := self.tenure.next_part()), head.tail)
            self.tenure.head = head._replace(recent=(*head.recent, part), tail=b"", weight=head.weight + len(head.tail))
        self._in_parts = self.companions.stock()
        self.compactor.sweep_if_owed()

    def begin(self, path: Path) -> None:
        """Make the database at `path` the workspace's."""
        with self.lock, closing(Database(path, self._name)) as database:
            self._touched.clear()
            changes.touch_everything(database, self.touched)
            self._have_files_changed = True
            try:
                self._send(database)
            except BaseException:
                self._touched.clear()
                raise

    def finish(self) -> None:
        """Leave only its audit log."""
        with self.lock, self._doubting():
            stock = self.companions.stock()._replace(files={})
            self.compactor.start_over(self.companions.changes(Stock(), stock))
            self._touched.clear()
            self._in_parts = stock

    def send_files(self, *, release: dict[str, Any] | None = None) -> None:
        """And whatever else is waiting. With `release`, which is added to its summary, it then has no owner."""
        with self.lock, self._doubting(), self._database() as database:
            self._have_files_changed = True
            self._send(database, release=release)

    @contextmanager
    def whole(self) -> Iterator[tuple[Head, Iterator[Change]]]:
        """A head with no tail, and all that its parts add up to. Writers go on meanwhile."""
        with ExitStack() as stack:
            with self.lock:
                database = stack.enter_context(self._database())
                self._send(database, room=0)
                rows = changes.everything(database) if database else ()
                found = self.tenure.head, itertools.chain(rows, self.companions.changes(Stock(), self._in_parts))
            yield found

    def _send(
        self, database: Database | None, room: int = _TAIL_BYTES, release: dict[str, Any] | None = None
    ) -> dict[str, set[Key]]:
        """`room` is what may stay in the head. Returns the rows that have gone into a part."""
        tenure, began = self.tenure, time.perf_counter()
        tenure.require_in_force()
        stock = self.companions.stock(None if self._have_files_changed else self._in_parts)
        stock = stock if database else stock._replace(files={})
        summary = summary_of(database) | {"has_files": bool(stock.files)} if database else {}
        summary |= {"unswept": True} if self.compactor.owes_a_sweep else {}
        head = tenure.head._replace(exists=bool(database), summary=summary | (release or {}))
        with parts.scratch_file(self.scratch) as file, self._layers(summary.get("layers", ())) as below:
            rows = changes.changes_to([database, *below], self._touched) if database else ()
            weight = parts.write(file, itertools.chain(rows, self.companions.changes(self._in_parts, stock)))
            if stays := not weight or (file.tell() <= room and weight <= _TAIL_WEIGHT):
                file.seek(0)
                head = head._replace(tail=file.read() if weight else b"")
            else:
                tenure.bucket.upload(tenure.key_of(part := tenure.next_part()), file)
                self.compactor.keep_copy(part, file)
                head = head._replace(recent=(*head.recent, part), tail=b"", weight=head.weight + weight)
        tenure.commit(head if release is None else head._replace(owner=None))
        self.is_in_doubt = False
        totals.time("ship", time.perf_counter() - began)
        sent: dict[str, set[Key]] = {}
        if not stays:
            sent, self._touched = self._touched, defaultdict(set)
            self._in_parts, self._have_files_changed = stock, False
        if release is None:
            present = stock.log_size + sum(size for *_, size in stock.files.values())
            self.compactor.consider(present + (database.bytes_in_use() if database else 0))
        return sent

    @contextmanager
    def _doubting(self) -> Iterator[None]:
        try:
            yield
        except (OSError, Error):
            self._doubt()
            raise

    def _doubt(self) -> None:
        self._have_files_changed = True
        if not self.is_in_doubt:
            self.is_in_doubt = True
            Timer(_RETRY_SECONDS, self._settle_unasked)

    def _settle_unasked(self) -> None:
        with suppress(OSError, Error):
            self.settle()
        if self.is_in_doubt and not self.tenure.is_over:
            Timer(_RETRY_SECONDS, self._settle_unasked)

    @contextmanager
    def _database(self) -> Iterator[Database | None]:
        if not self.tenure.head.exists:
            yield None
            return
        with closing(database := Database(self._path, self._name)), database.lock:
            yield database

    @contextmanager
    def _layers(self, digests: Any) -> Iterator[list[Database]]:
        with ExitStack() as stack:
            yield [stack.enter_context(closing(each)) for each in open_layers(self._layout.layers, digests, self._name)]
