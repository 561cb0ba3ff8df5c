"""Which rows a range of steps wrote."""

from typing import NamedTuple

from workstead._store.database import Database
from workstead._store.schema import LIVE

Entry = tuple[int, bytes]  # a directory's inode number, and a name in it


class Touched(NamedTuple):
    """The rows that some steps wrote."""

    entries: set[Entry]
    inodes: set[int]

    def __or__(self, other: "Touched") -> "Touched":
        return Touched(self.entries | other.entries, self.inodes | other.inodes)


def touched_between(database: Database, since: int, until: int) -> Touched:
    """The keys of the rows that began or ended after revision `since`, up to and including `until`."""

    def keys(columns: str, table: str) -> str:
        return (
            f"SELECT {columns} FROM {table} INDEXED BY {table}_born WHERE born > ? AND born <= ? UNION ALL "
            f"SELECT {columns} FROM {table} INDEXED BY {table}_died WHERE died > ? AND died <= ? AND died < {LIVE}"
        )

    return Touched(
        set(database.query(keys("parent, name", "entries"), (since, until) * 2)),
        {ino for (ino,) in database.query(keys("ino", "inodes"), (since, until) * 2)},
    )
