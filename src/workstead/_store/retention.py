"""Forget old steps, and give back the space that only they needed."""

import stat
import time
from contextlib import suppress

from workstead._store.chunks import digests_of, pin_lock
from workstead._store.database import Database
from workstead._store.schema import LIVE
from workstead._store.steps import StepRecord
from workstead._store.store import Store

KEEP_STEPS = 1000
KEEP_SECONDS = 24 * 3600


def prune(store: Store, keep_steps: int, keep_seconds: float) -> int | None:
    """Returns how many steps were forgotten, or None if an open stream or an upload made it wait for another time."""
    database = store.database
    with pin_lock(database) as pins, database.transaction():
        if not pins.acquire(wait=False):
            return None
        if keep_steps == 0 and any(step.changed for step in store.steps.before(None, 1)):
            # The newest step always stays, as the head. Let that be one which holds on to nothing.
            store.commit(store.stage(), lambda _: StepRecord(StepRecord.new_id(), "gc", b""))
        horizon = _horizon(store, keep_steps, keep_seconds)
        [(forgotten,)] = database.query("SELECT count(*) FROM steps WHERE revision <= ?", (horizon,))
        if horizon > store.horizon:
            database.query("DELETE FROM steps WHERE revision <= ?", (horizon,))
            store.set_setting("horizon", horizon)
        remove_unseen_rows(database)
        remove_unnamed_chunks(database)
    database.shrink()
    store.running.remove_dead_locks()
    return int(forgotten)


def sweep(store: Store) -> None:
    """Give back the chunks that went ahead of a step which then never happened."""
    if store.database.in_transaction:
        return
    with suppress(OSError):  # on a full disk, the WAL may hold the only room there is
        store.database.empty_wal()
    with pin_lock(store.database) as pins, store.database.transaction(durable=False):
        if not pins.acquire(wait=False):
            return
        remove_unnamed_chunks(store.database)
    store.database.shrink()


def remove_unseen_rows(database: Database) -> None:
    """Those that no kept revision shows."""
    horizon = "(SELECT CAST(value AS INTEGER) FROM meta WHERE key = 'horizon')"
    for table in ("inodes", "entries"):
        database.query(
            f"DELETE FROM {table} INDEXED BY {table}_died WHERE died <= {horizon} AND died < {LIVE} AND NOT EXISTS "
            f"(SELECT 1 FROM snapshots WHERE revision >= {table}.born AND revision < {table}.died)"
        )


def named_chunks(database: Database) -> set[bytes]:
    contents = database.query(f"SELECT content FROM inodes WHERE mode & {0o170000} = {stat.S_IFREG} AND size")
    return {digest for (content,) in contents for digest in digests_of(content)}


def remove_unnamed_chunks(database: Database) -> None:
    named = named_chunks(database)
    unnamed = [(id,) for digest, id in database.query("SELECT digest, id FROM chunks") if digest not in named]
    database.execute_many("DELETE FROM chunks WHERE id = ?", unnamed)


def _horizon(store: Store, keep_steps: int, keep_seconds: float) -> int:
    """The revision just before the oldest step to keep."""
    query = store.database.query
    since = min([time.time() - keep_seconds, *(run.at for run in store.running.all())])
    [(first_recent,)] = query(f"SELECT coalesce(min(revision), {LIVE}) FROM steps WHERE at >= ?", (since,))
    first = min(first_recent, store.steps.head() - max(keep_steps, 1) + 1)  # the newest step is the head
    while True:  # a run's checkpoints stay for as long as its end does
        sql = "SELECT min(revision) FROM steps WHERE id IN (SELECT id FROM steps WHERE revision >= ?)"
        [(earliest,)] = query(sql, (first,))
        if earliest is None or earliest >= first:
            return int(max(first - 1, 0))
        first = earliest
