"""The tables of the format, and the check that a database holds a version we can read."""

import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from workstead._errors import FormatError
from workstead._host.directory import sync
from workstead._store.database import PAGE_SIZE, Database

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"Wstd")

# `died` of a row that is valid still. A number, not NULL, so that "valid at R" is one index range.
LIVE = 2**62

_TABLES = f"""
CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;

CREATE TABLE inodes (
    ino INTEGER NOT NULL, born INTEGER NOT NULL, died INTEGER NOT NULL,
    mode INTEGER NOT NULL, size INTEGER NOT NULL, mtime_ns INTEGER NOT NULL, links INTEGER NOT NULL,
    content BLOB NOT NULL,
    PRIMARY KEY (ino, died)
) WITHOUT ROWID;
CREATE INDEX inodes_born ON inodes (born);
CREATE INDEX inodes_died ON inodes (died) WHERE died < {LIVE};

CREATE TABLE entries (
    parent INTEGER NOT NULL, name BLOB NOT NULL, born INTEGER NOT NULL, died INTEGER NOT NULL, ino INTEGER,
    PRIMARY KEY (parent, name, died)
) WITHOUT ROWID;
CREATE INDEX entries_listing ON entries (parent, died, born, ino);
CREATE INDEX entries_ino ON entries (ino, died, born);
CREATE INDEX entries_born ON entries (born);
CREATE INDEX entries_died ON entries (died) WHERE died < {LIVE};

CREATE TABLE chunks (id INTEGER PRIMARY KEY, digest BLOB NOT NULL UNIQUE, data BLOB NOT NULL);

CREATE TABLE steps (
    revision INTEGER PRIMARY KEY, id TEXT NOT NULL, at REAL NOT NULL, actor TEXT, op TEXT NOT NULL,
    target BLOB NOT NULL, changed INTEGER NOT NULL, detail TEXT NOT NULL, stdout BLOB NOT NULL, stderr BLOB NOT NULL,
    bytes INTEGER NOT NULL
);
CREATE INDEX steps_id ON steps (id);

CREATE TABLE runs (
    id TEXT PRIMARY KEY, at REAL NOT NULL, actor TEXT, target BLOB NOT NULL, backend TEXT NOT NULL,
    owner TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE states (backend TEXT PRIMARY KEY, step TEXT NOT NULL, data BLOB NOT NULL);

CREATE TABLE outbox (id INTEGER PRIMARY KEY, batch TEXT NOT NULL, body TEXT NOT NULL);

CREATE TABLE counters (key TEXT PRIMARY KEY, value NOT NULL) WITHOUT ROWID;

CREATE TABLE snapshots (
    id TEXT PRIMARY KEY, label TEXT UNIQUE, revision INTEGER NOT NULL, at REAL NOT NULL
) WITHOUT ROWID;
"""
_FIRST_ROWS = "SELECT " + ", ".join(
    f"(SELECT 1 FROM {table} NOT INDEXED)" for table in re.findall(r"TABLE (\w+)", _TABLES)
)
_UNGUARDED = "PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF;"
_EMPTY = f"""
PRAGMA page_size = {PAGE_SIZE}; PRAGMA auto_vacuum = INCREMENTAL;
BEGIN;
PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION};
{_TABLES}
COMMIT;
"""
_empty_file = b""  # as this process first made it. Copying that costs a fraction of making the tables


@contextmanager
def drafted(path: Path, name: str) -> Iterator[Database]:
    """An empty database at a path that nobody else knows yet. It has no journal, so give it up if anything fails."""
    global _empty_file
    write_new(path, copied := _empty_file)
    if not copied:
        with closing(Database(path, name)) as database:
            database.script(_UNGUARDED + _EMPTY)
        _empty_file = path.read_bytes()
    with closing(Database(path, name)) as database:
        database.script(_UNGUARDED)
        yield database


def write_new(path: Path, content: bytes) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(content)


def finish(path: Path, name: str) -> None:
    """Make a new, closed database durable as one file."""
    # Closing moves the WAL into the file, and keeps quiet if it could not.
    if path.with_name(f"{path.name}-wal").exists():
        with closing(Database(path, name)) as database:
            database.query("PRAGMA wal_checkpoint(TRUNCATE)")
    sync(path)


def check(database: Database) -> None:
    """Refuse a database that is not ours, or is newer than this code."""
    [(application,)], [(version,)] = database.query("PRAGMA application_id"), database.query("PRAGMA user_version")
    if application != APPLICATION_ID or version < 1:
        raise FormatError(f"The database of {database.name} is damaged or is not Workstead's. Restore a backup.")
    if version > FORMAT_VERSION:
        raise FormatError(
            f"{database.name} has format version {version}, and this Workstead reads up to {FORMAT_VERSION}. "
            "Upgrade Workstead to open it."
        )
    database.query(_FIRST_ROWS)  # finds a wrecked table now; deeper damage is found when it is read
