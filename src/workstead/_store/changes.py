"""A database as a stream of changes to rows, from which a copy elsewhere is built.

A change says what a row is now, or that it is gone, and not what was done to it.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from workstead._errors import FormatError
from workstead._store import schema
from workstead._store.database import Database
from workstead._store.patches import Key, patched_chunk, patched_versions, patches

Change = Sequence[Any]  # ("put", table, rows), ("drop", table, keys), or a patch

KEYS = {
    "meta": ("key",),
    "inodes": ("ino", "died"),
    "entries": ("parent", "name", "died"),
    "chunks": ("digest",),
    "steps": ("revision",),
    "runs": ("id",),
    "states": ("backend",),
    "outbox": ("id",),
    "counters": ("key",),
    "snapshots": ("id",),
}


def triggers(function: str) -> str:
    """They call `function` with the table and key of each row that this connection changes."""
    return "".join(
        f"CREATE TEMP TRIGGER {table}_{event} AFTER {event} ON {table} BEGIN "
        + "".join(f"SELECT {function}('{table}', {', '.join(f'{row}.{each}' for each in key)});" for row in rows)
        + "END;"
        for table, key in KEYS.items()
        for event, rows in (("INSERT", ["new"]), ("UPDATE", ["old", "new"]), ("DELETE", ["old"]))
    )


def changes_to(layers: Sequence[Database], touched: Mapping[str, set[Key]]) -> Iterator[Change]:
    """For a copy that differs from the top layer at most in these rows."""
    waiting = {table: set(touched.get(table, ())) for table in KEYS}
    yield from patches(layers, waiting)  # first, while the copy still has what they build on
    for table, keys in waiting.items():
        sql, left = f"SELECT {_columns(table)} FROM {table} WHERE {_is_key(table)}", iter(sorted(keys))
        while batch := {key: layers[0].query(sql, key) for key in islice(left, _page(table))}:
            gone, rows = [key for key in batch if not batch[key]], [found[0] for found in batch.values() if found]
            yield from ((verb, table, items) for verb, items in (("drop", gone), ("put", rows)) if items)


def everything(database: Database) -> Iterator[Change]:
    """Of the moment of the call, however long the iterator then takes. Give it a connection of its own."""
    database.query("BEGIN")
    database.query("SELECT 1 FROM meta LIMIT 1")

    def pages() -> Iterator[Change]:
        for table, columns in KEYS.items():
            key, after, last = ", ".join(columns), "", Key()
            select = f"SELECT {key}, {_columns(table)} FROM {table}"
            while rows := database.query(f"{select} {after} ORDER BY {key} LIMIT {_page(table)}", last):
                yield "put", table, [row[len(columns) :] for row in rows]
                after, last = f"WHERE ({key}) > ({', '.join('?' * len(columns))})", rows[-1][: len(columns)]

    return pages()


def touch_everything(database: Database, touched: Callable[..., None]) -> None:
    for table, columns in KEYS.items():
        for key in database.query(f"SELECT {', '.join(columns)} FROM {table}"):
            touched(table, *key)


def build(path: Path, name: str, below: Sequence[Database], changes: Iterable[Change]) -> None:
    """Write a database at a path that nobody else knows yet. It is a cache, and so is not synced."""
    with schema.drafted(path, name) as database:
        database.script("PRAGMA cache_size = -32000")
        with database.transaction():
            for change in changes:
                _make([database, *below], change)
        database.script("PRAGMA journal_mode = WAL")


def _make(layers: Sequence[Database], change: Change) -> None:
    match change:
        case ["put", table, rows] if table in KEYS:
            into = "chunks (digest, data)" if table == "chunks" else table
            layers[0].execute_many(f"INSERT OR REPLACE INTO {into} VALUES ({', '.join('?' * len(rows[0]))})", rows)
        case ["drop", table, keys] if table in KEYS:
            layers[0].execute_many(f"DELETE FROM {table} WHERE {_is_key(table)}", keys)
        case ["patch", digest, *patch]:
            _make(layers, ("put", "chunks", [(digest, patched_chunk(layers, *patch))]))
        case ["versions", *patch] if rows := patched_versions(layers, *patch):
            _make(layers, ("put", "inodes", rows))
        case _:
            raise FormatError(f"The copy of {layers[0].name} in the bucket is damaged. Restore a backup.")


def _columns(table: str) -> str:
    return "digest, data" if table == "chunks" else "*"  # a chunk's id means nothing


def _is_key(table: str) -> str:
    return " AND ".join(f"{column} = ?" for column in KEYS[table])


def _page(table: str) -> int:
    return {"chunks": 16, "states": 1}.get(table, 500)
