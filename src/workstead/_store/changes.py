"""A database as a stream of changes to rows, from which a copy elsewhere is built.

A change says what a row is now, or that it is gone, so making one twice does no harm.
"""

import stat
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from workstead._errors import FormatError
from workstead._store import schema
from workstead._store.chunks import Chunks, digests_of
from workstead._store.database import Database
from workstead._store.tree import Tree

Key = tuple[Any, ...]
Change = Sequence[Any]  # ("put", table, rows), ("drop", table, keys) or ("patch", digest, base, head, tail, middle)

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
_WORTH_PATCHING = 1024
_MOST_PATCHED = 1000  # past this it is a bulk change, such as a checkout, and looking costs more than it saves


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
    own, bases = layers[0], _earlier_chunks(layers, touched)
    for table, keys in touched.items():
        sql, waiting = f"SELECT {_columns(table)} FROM {table} WHERE {_is_key(table)}", iter(sorted(keys))
        while batch := list(islice(waiting, _page(table))):
            rows, gone = [], []
            for key in batch:
                if not (found := own.query(sql, key)):
                    gone.append(key)
                elif table == "chunks" and (patch := _patch(layers, key[0], found[0][1], bases.get(key[0]))):
                    yield patch
                else:
                    rows += found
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
    schema.create(path, name)
    with closing(Database(path, name)) as database:
        database.script("PRAGMA journal_mode = OFF; PRAGMA cache_size = -32000")
        with database.transaction(durable=False):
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
        case ["patch", digest, base, head, tail, middle]:
            old = Chunks(layers).get(base)
            _make(layers, ("put", "chunks", [(digest, old[:head] + middle + old[len(old) - tail :])]))
        case _:
            raise FormatError(f"The copy of {layers[0].name} in the bucket is damaged. Restore a backup.")


def _earlier_chunks(layers: Sequence[Database], touched: Mapping[str, set[Key]]) -> dict[bytes, bytes]:
    """For each new chunk of a file that the copy has, the chunk that it replaced."""
    new, deaths, found = touched.get("chunks", set()), defaultdict[int, list[int]](list), dict[bytes, bytes]()
    for ino, died in sorted(touched.get("inodes", ())) if 0 < len(new) <= _MOST_PATCHED else ():
        deaths[ino].append(died)
    sql = f"SELECT content FROM inodes WHERE ino = ? AND died = ? AND mode & {0o170000} = {stat.S_IFREG}"
    for ino, each in deaths.items():
        if versions := [content for died in each for (content,) in layers[0].query(sql, (ino, died))]:
            beneath = Tree(layers[1:], 0).node(ino) if layers[1:] else None
            for old in [beneath.content, versions[0]] if beneath and beneath.is_file else versions[:1]:
                pairs = (pair for later in versions for pair in zip(digests_of(later), digests_of(old), strict=False))
                found |= {digest: base for digest, base in pairs if (digest,) in new and (base,) not in new}
    return found


def _patch(layers: Sequence[Database], digest: bytes, data: bytes, base: bytes | None) -> Change | None:
    """So that an append, or an edit of one place, costs what it wrote and not its whole chunk."""
    if base is None or len(data) < _WORTH_PATCHING:
        return None
    old = Chunks(layers).get(base)
    head = _alike(old, data)
    tail = _alike(old[head:][::-1], data[head:][::-1])
    return ("patch", digest, base, head, tail, data[head : len(data) - tail]) if head + tail > 100 else None


def _alike(one: bytes, other: bytes) -> int:
    """For how many bytes they begin alike."""
    return bisect_left(range(1, min(len(one), len(other)) + 1), True, key=lambda size: one[:size] != other[:size])


def _columns(table: str) -> str:
    return "digest, data" if table == "chunks" else "*"  # a chunk's id means nothing


def _is_key(table: str) -> str:
    return " AND ".join(f"{column} = ?" for column in KEYS[table])


def _page(table: str) -> int:
    return {"chunks": 16, "states": 1}.get(table, 500)
