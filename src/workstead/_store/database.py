"""One SQLite connection, shared between threads, whose errors come out as Workstead's own."""

import errno
import itertools
import math
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, Protocol

from workstead._errors import BusyError, ClosedError, FormatError, file_error

_BUSY_SECONDS = 120
_WAL_BYTES_KEPT = 8 << 20
_HEADROOM_BYTES = 8 << 20
_UNWRITTEN_BYTES = 16 << 20  # several times the cache in which SQLite holds a transaction's newest pages
_ROWS_AT_ONCE = 50
PAGE_SIZE = 4096


class Follower(Protocol):
    """Keeps the true copy of a database elsewhere."""

    triggers: str  # they call `touched`

    def touched(self, table: str, *key: Any) -> None: ...

    def turn(self) -> AbstractContextManager[None]:
        """Around each transaction."""

    def confirm(self, database: "Database") -> None:
        """Just before the commit, which raising prevents."""


class Database:
    """Connects on first use. No cursor outlives a call, so the connection can be dropped between any two."""

    def __init__(self, path: Path, name: str, *, immutable: bool = False, follower: Follower | None = None) -> None:
        self.path = path
        self.name = name  # what errors call it, since a host path must not reach an agent
        self._immutable = immutable
        self._follower = follower
        self.lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._durable = True
        self._closed = False
        self.time_this_commit: Callable[[float], None] | None = None  # set inside a transaction, for that one alone
        with _registry_lock:
            _databases.add(self)

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        with self.lock:
            try:
                return (self._connection or self._connect()).execute(sql, parameters).fetchall()
            except sqlite3.Error as error:
                raise translated(error, self.path, self.name) from None

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        with self.lock:
            try:
                (self._connection or self._connect()).executemany(sql, rows)
            except sqlite3.Error as error:
                raise translated(error, self.path, self.name) from None

    def insert_many(self, insert: str, row: str, rows: Sequence[Sequence[object]]) -> None:
        """Many rows to a statement, since starting one costs about as much as a row does."""
        whole = len(rows) - len(rows) % _ROWS_AT_ONCE
        if whole:
            batches = (rows[start : start + _ROWS_AT_ONCE] for start in range(0, whole, _ROWS_AT_ONCE))
            sql = f"{insert} VALUES {', '.join([row] * _ROWS_AT_ONCE)}"
            self.execute_many(sql, ([*itertools.chain.from_iterable(batch)] for batch in batches))
        if whole < len(rows):
            self.execute_many(f"{insert} VALUES {row}", rows[whole:])

    @contextmanager
    def transaction(self, *, durable: bool = True, unhurried: bool = False) -> Iterator[None]:
        """Exclude every other writer, and commit at the end. One inside another is part of the outer one.

        Without `durable` there is no fsync: the commit survives the process, but perhaps not the machine.
        A follower confirms it first, unless it is `unhurried`: then it goes along with the next.
        """
        with self.lock:
            connection = self._connection or self._connect()
            if connection.in_transaction:
                yield
                return
            follower = self._follower
            durable = durable and not follower  # with one, this file is only a cache
            if durable != self._durable:
                self.query(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                self._durable = durable
            with follower.turn() if follower else nullcontext():
                try:
                    self.query("BEGIN IMMEDIATE")
                    changes = connection.total_changes
                    yield
                    began = time.perf_counter()
                    if follower and not unhurried and connection.total_changes != changes:
                        follower.confirm(self)
                    self.query("COMMIT")
                    if self.time_this_commit:
                        self.time_this_commit(time.perf_counter() - began)
                finally:
                    self.time_this_commit = None
                    if connection.in_transaction:
                        self.query("ROLLBACK")

    def require_room(self, size: int) -> None:
        """Refuse new content that would leave too little of the disk to remove anything, which takes writes too."""
        try:
            disk = os.statvfs(self.path)
            # What is written takes room in the WAL, and again in the file, which may yet grow for earlier writes.
            spare = _free_bytes(disk) - 2 * size - min(_HEADROOM_BYTES, disk.f_blocks * disk.f_frsize // 8)
            if not disk.f_blocks or spare >= self._size_at_most():  # some file systems report no sizes
                return
            stored = self.path.stat().st_size
        except OSError as error:
            raise file_error(error.errno or errno.EIO, detail=f"the database of {self.name}") from None
        if spare < max(0, self.query("PRAGMA page_count")[0][0] * PAGE_SIZE - stored):
            raise file_error(errno.ENOSPC)

    def uses_more_than(self, size: int) -> bool:
        return self._size_at_most() > size and self.bytes_in_use() > size

    def _size_at_most(self) -> float:
        """Nearly always enough to know. Asking SQLite compiles a statement each time."""
        try:
            return os.stat(self.path).st_size + os.stat(f"{self.path}-wal").st_size + _UNWRITTEN_BYTES
        except OSError:
            return math.inf

    def bytes_in_use(self) -> int:
        pages: int = self.query("PRAGMA page_count")[0][0] - self.query("PRAGMA freelist_count")[0][0]
        return pages * PAGE_SIZE

    def shrink(self) -> None:
        """Give free pages back to the file system, a batch at a time so that the WAL stays small."""
        while self.query("PRAGMA freelist_count")[0][0] and self.query("PRAGMA auto_vacuum")[0][0]:
            room = _free_bytes(os.statvfs(self.path.parent)) // PAGE_SIZE
            self.script(f"PRAGMA incremental_vacuum({min(2000, max(16, room // 4))}); PRAGMA wal_checkpoint(PASSIVE)")
        self.empty_wal()

    def empty_wal(self) -> None:
        """A follower may be reading at length, and writers would wait for that too."""
        self.query(f"PRAGMA wal_checkpoint({'PASSIVE' if self.is_followed else 'TRUNCATE'})")

    @property
    def is_followed(self) -> bool:
        return self._follower is not None

    def script(self, sql: str) -> None:
        with self.lock:
            try:
                (self._connection or self._connect()).executescript(sql)
            except sqlite3.Error as error:
                raise translated(error, self.path, self.name) from None

    @property
    def in_transaction(self) -> bool:
        """Whether this thread is inside `transaction`."""
        with self.lock:
            return self._connection is not None and self._connection.in_transaction

    def close(self) -> None:
        with self.lock:
            self._closed = True
            self._disconnect()

    def _connect(self) -> sqlite3.Connection:
        if self._closed:
            raise ClosedError(f"{self.name} is closed. Open it again with workstead.open().")
        uri = f"{self.path.absolute().as_uri()}?{'immutable=1' if self._immutable else 'mode=rw'}"
        try:
            connection = sqlite3.connect(
                uri, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True
            )
            try:
                connection.executescript(f"""
                    PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA trusted_schema = OFF;
                    PRAGMA secure_delete = OFF; PRAGMA journal_size_limit = {_WAL_BYTES_KEPT};
                """)
                if self._follower:
                    connection.create_function("touched", -1, self._follower.touched)
                    connection.executescript(self._follower.triggers)
            except BaseException:
                connection.close()
                raise
        except sqlite3.Error as error:
            raise translated(error, self.path, self.name) from None
        self._connection, self._durable = connection, True
        return connection

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            connection.close()


def _free_bytes(disk: os.statvfs_result) -> int:
    return (disk.f_bavail if os.geteuid() else disk.f_bfree) * disk.f_frsize


def _obstacle_in(folder: Path) -> int:
    """SQLite keeps the errno to itself, so try a write of our own to learn whether some limit has been met."""
    import tempfile

    try:
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(bytes(PAGE_SIZE))
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE, errno.EROFS):
            return error.errno
    return errno.EIO


def translated(error: sqlite3.Error, path: Path, name: str) -> Exception:
    match getattr(error, "sqlite_errorcode", 0) & 0xFF:
        case sqlite3.SQLITE_FULL:
            return file_error(errno.ENOSPC)
        case sqlite3.SQLITE_IOERR if error.sqlite_errorcode == sqlite3.SQLITE_IOERR_SHMSIZE:
            return file_error(errno.ENOSPC)
        case sqlite3.SQLITE_IOERR | sqlite3.SQLITE_CANTOPEN:
            return file_error(_obstacle_in(path.parent), detail=f"the database of {name}: {error.sqlite_errorname}")
        case sqlite3.SQLITE_READONLY | sqlite3.SQLITE_PERM:
            return file_error(errno.EROFS, detail=f"the database of {name} cannot be written")
        case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
            return BusyError(f"Another process has been writing to {name} for {_BUSY_SECONDS} seconds. Try again.")
        case _:
            return FormatError(f"The database of {name} is damaged ({error}). Restore a backup.")


# SQLite's locks do not survive `fork()`, though its belief in them does. So no connection is open across one.
_databases: "weakref.WeakSet[Database]" = weakref.WeakSet()
_registry_lock = threading.RLock()
_paused: list[Database] = []


def _pause_all() -> None:
    with _registry_lock:
        databases = list(_databases)
    # A writer reads layers inside its transaction, so take the locks in that order too.
    for database in sorted(databases, key=lambda database: (database._immutable, id(database))):
        database.lock.acquire()
        _paused.append(database)
        database._disconnect()


def _resume_all() -> None:
    while _paused:
        _paused.pop().lock.release()


os.register_at_fork(before=_pause_all, after_in_parent=_resume_all, after_in_child=_resume_all)
