"""File content, in pieces named by their SHA-256."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from workstead._errors import FormatError
from workstead._host.locks import FileLock
from workstead._store.database import Database
from workstead._store.node import Node

CHUNK_SIZE = 256 * 1024
DIGEST_SIZE = 32
_BUFFER_BYTES = 8 << 20


def digests_of(content: bytes) -> list[bytes]:
    return [content[start : start + DIGEST_SIZE] for start in range(0, len(content), DIGEST_SIZE)]


def pin_lock(database: Database) -> FileLock:
    """Shared by whoever counts on chunks or old rows that nothing in the database holds on to. Pruning takes it alone.

    Pruning takes it, without waiting, inside its write transaction, so nobody ever waits for it while writing.
    """
    return FileLock(database.path.with_name("pins.lock"))


def pin(database: Database) -> FileLock:
    lock = pin_lock(database)
    lock.acquire(shared=True)
    return lock


class Chunks:
    """Reads chunks from every layer, and holds new ones until their step commits.

    Past a few megabytes, new chunks go to the database ahead of the step, where nothing refers to them yet.
    That keeps memory flat, and lets other writers in while a large file arrives.
    """

    def __init__(self, layers: Sequence[Database]) -> None:
        self._layers = layers
        self._pending: dict[bytes, bytes] = {}
        self._pending_bytes = 0
        self._tail_users: dict[bytes, int] = {}
        self._pin: FileLock | None = None

    @property
    def has_new(self) -> bool:
        return bool(self._pending) or self._pin is not None

    def pin(self) -> FileLock:
        return pin(self._layers[0])

    def settle(self) -> bool:
        """The step has committed or been dropped. Returns whether any chunks went ahead of it."""
        held, self._pin = self._pin, None
        if held is not None:
            held.release()
        return held is not None

    @contextmanager
    def kept_on_failure(self) -> Iterator[None]:
        """For a commit that may be tried again: a rollback takes with it whatever the commit had flushed."""
        pending = dict(self._pending)
        try:
            yield
        except BaseException:
            self._pending.update(pending)
            self._pending_bytes = sum(map(len, self._pending.values()))
            raise

    def get(self, digest: bytes) -> bytes:
        if (data := self._pending.get(digest)) is not None:
            return data
        for layer in self._layers:
            for (stored,) in layer.query("SELECT data FROM chunks WHERE digest = ?", (digest,)):
                if isinstance(stored, bytes) and hashlib.sha256(stored).digest() == digest:
                    return stored
        raise FormatError(
            f"The database of {self._layers[0].name} is damaged: chunk {digest.hex()[:16]} is missing or altered. "
            "Restore a backup."
        )

    def read(self, node: Node) -> Iterator[bytes]:
        return map(self.get, digests_of(node.content))

    def put(self, data: bytes, digest: bytes | None = None) -> bytes:
        digest = digest or hashlib.sha256(data).digest()
        if digest not in self._pending:
            if self._pending_bytes >= _BUFFER_BYTES:
                if self._pin is None and not self._layers[0].in_transaction:
                    self._pin = self.pin()
                self.flush()
            self._pending[digest] = data
            self._pending_bytes += len(data)
        return digest

    def put_all(self, pieces: Iterable[bytes]) -> tuple[int, bytes]:
        """Cut a stream into chunks. Returns its size, and its digests end to end."""
        size, digests, rest = 0, [], b""
        for piece in pieces:
            size += len(piece)
            start = 0
            while len(piece) - start >= (room := CHUNK_SIZE - len(rest)):
                digests.append(self.put(rest + piece[start : start + room]))
                start, rest = start + room, b""
            rest += piece[start:]
        if rest:
            digests.append(self.put(rest))
        return size, b"".join(digests)

    def track(self, old: Node | None, new: Node) -> None:
        """Follow a staged file's last chunk, so that a loop of appends stores its result and not every stage of it."""
        if new.size % CHUNK_SIZE and new.is_file:
            self.hold(new.content[-DIGEST_SIZE:])
        if old is not None and old.size % CHUNK_SIZE and old.is_file:
            self.release(old.content[-DIGEST_SIZE:])

    def hold(self, tail: bytes) -> None:
        self._tail_users[tail] = self._tail_users.get(tail, 0) + 1

    def release(self, tail: bytes, *, keep: bool = False) -> None:
        """A last chunk that nobody holds is not stored, unless with `keep`."""
        self._tail_users[tail] = self._tail_users.get(tail, 0) - 1
        if not self._tail_users[tail]:
            del self._tail_users[tail]
            if not keep:
                self._pending_bytes -= len(self._pending.pop(tail, b""))

    def flush(self) -> None:
        if not self._pending:
            return
        own, *bases = self._layers
        new = list(self._pending.items())
        for base in bases:
            new = [chunk for chunk in new if not base.query("SELECT 1 FROM chunks WHERE digest = ?", chunk[:1])]
        with own.transaction(durable=False, unhurried=True):  # the step's own commit syncs these too
            own.require_room(sum(len(data) for _, data in new))
            own.insert_many("INSERT OR IGNORE INTO chunks (digest, data)", "(?, ?)", new)
        self._pending.clear()
        self._pending_bytes = 0
