"""Adds lines to a log: each once, whatever a crash left, and never so that tampering is covered up.

Lines are synced before any anchor names them. So a log that lacks an anchor's line has been tampered with, and only
what lies past the anchors can be torn, or be there already while it is still in the outbox.
"""

import fcntl
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from workstead._audit.events import alert
from workstead._audit.log import DAMAGE_KEY, Anchor, Log, chained, ending, follows, last_seq, parsed
from workstead._host.directory import make_private, sync
from workstead._host.locks import FileLock


@contextmanager
def locked(log: Log) -> Iterator[int]:
    """Keep other writers out. Gives a descriptor of the head file."""
    make_private(log.path.parent)
    with FileLock(log.head_path) as lock:
        lock.acquire()
        try:
            yield lock.fileno()
        finally:
            fcntl.flock(lock.fileno(), fcntl.LOCK_UN)  # a child forked while we waited has the descriptor too


class Appender:
    """Use it inside `locked`. `settled` is the anchor in the workspace's database, if it has one yet."""

    def __init__(self, log: Log, head_fd: int, settled: Anchor | None) -> None:
        self._log = log
        self._head_fd = head_fd
        self._present: set[int] = set()
        head, damage = log.head(), None
        if head is None and (settled or log.size()):
            damage = "Its head file was missing or damaged."
        anchors = [anchor for anchor in (settled, head) if anchor]
        if lost := [anchor for anchor in anchors if not log.ends_at(anchor)]:
            damage = f"It no longer ended with record {max(lost).seq} as that was written."
        self.end = anchors[0] if anchors else log.start
        if not anchors and not damage:
            self.move_head(durable=True)
        with self._opened() as fd:
            self._read_on(fd, head, max([0, *(anchor.size for anchor in anchors)]), intact=not lost)
        if self.end.size == 0:
            sync(log.path.parent)
        if damage:
            detail = f"The log was changed from outside. {damage}"
            self.append([(f"{DAMAGE_KEY}.{os.urandom(4).hex()}", alert(time.time(), None, None, log.name, detail), 1)])

    def append(self, lines: Iterable[tuple[str, str, int]]) -> None:
        """Each is a key, an encoded event, and its number of targets. One that is there already is left out."""
        (seq, hash, size), pieces, name = self.end, list[bytes](), self._log.name
        for key, event, count in lines:
            content = f'{{"seq":{seq + 1},"key":"{key}","workspace":"{name}",{event[1:-1]}'.encode()
            if not self._present or _identity(content) not in self._present:
                seq, hash = seq + count, chained(hash, content)
                pieces += (content, ending(hash))
        with self._opened() as fd, open(fd, "ab", closefd=False) as file:
            size += file.write(b"".join(pieces))
        self.end = Anchor(seq, hash, size)

    def sync(self) -> None:
        sync(self._log.path)

    def move_head(self, *, durable: bool = False) -> None:
        """In place and within one sector, so it needs no room and cannot be torn."""
        os.pwrite(self._head_fd, self.end.encoded(), 0)
        if durable:
            os.fsync(self._head_fd)

    def _read_on(self, fd: int, head: Anchor | None, synced: int, *, intact: bool) -> None:
        """Take up the lines that carry the chain on from `end`, and cut off what a crash tore."""
        seq, hash, size = self.end
        size, line = size if intact else 0, b"\n"
        for line in self._log.lines(size):
            if intact and size >= synced and (b"\0" in line or not line.endswith(b"\n")):  # a power cut leaves zeros
                os.ftruncate(fd, size)
                line = b"\n"
                break
            size += len(line)
            if follows(hash, line) and (event := parsed(line)):
                seq, hash = last_seq(event), event["hash"]
                self._present.add(_identity(line.removesuffix(ending(hash))))
        if not line.endswith(b"\n"):
            size += os.write(fd, b"\n")
        if head and head.seq > seq:
            seq, hash, _ = head
        self.end = Anchor(seq, hash, size)

    @contextmanager
    def _opened(self) -> Iterator[int]:
        fd = os.open(self._log.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            yield fd
        finally:
            os.close(fd)


def _identity(content: bytes) -> int:
    """Of all but its `seq`. Keys can be foreseen, so by key alone a forged line could stand in for a real one."""
    return hash(content.partition(b",")[2])
