"""A workspace's audit log in the home, and how its lines are read. docs/audit.md specifies the format."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from workstead._audit.events import Event, decoded

DAMAGE_KEY = "damage"  # of the alert that says that the log was not as it had been left
HEAD_BYTES = 160
_LONGEST_LINE = 1 << 20  # several times what is ever written
_BLOCK = 1 << 16
_ENDING_BYTES = len(',"hash":""}\n') + 64


class Anchor(NamedTuple):
    """Where the log once ended."""

    seq: int
    hash: str
    size: int

    def encoded(self) -> bytes:
        """As the head file holds it."""
        return json.dumps(self._asdict()).ljust(HEAD_BYTES - 1).encode() + b"\n"


class Log:
    def __init__(self, home: Path, name: str) -> None:
        self.name = name
        self.path = home / "audit" / f"{name}.jsonl"
        self.head_path = home / "audit" / f"{name}.head"
        self.start = Anchor(0, hashlib.sha256(name.encode()).hexdigest(), 0)
        self.found_damaged = False  # by a reader, which says so once

    def size(self) -> int:
        try:
            return self.path.stat().st_size
        except FileNotFoundError:
            return 0

    def head(self) -> Anchor | None:
        """None if the head file is missing or makes no sense."""
        with suppress(FileNotFoundError, ValueError, TypeError), self.head_path.open("rb", buffering=0) as file:
            text = b""
            while text != (text := os.pread(file.fileno(), HEAD_BYTES, 0)):  # it is overwritten in place
                pass
            anchor = Anchor(**json.loads(text))
            if tuple(map(type, anchor)) == (int, str, int) and 0 <= anchor.size < 2**62 and anchor.hash.isascii():
                return anchor
        return None

    def end(self) -> int:
        """The offset after the last whole line."""
        size = self.size()
        last = next(self.lines_backwards(size), b"\n")
        return size if last.endswith(b"\n") else size - len(last)

    def offset_before(self, seq: int) -> int:
        """The start of a line that is not far before the record `seq`, and has no later record before it."""
        found, low, high = 0, 0, self.end()
        while high - low > _BLOCK:
            middle = (low + high) // 2
            rest, line, *_ = *islice(self.lines(middle), 2), b"", b""
            if (event := parsed(line)) and event["seq"] <= seq and rest.endswith(b"\n"):
                found, low = middle + len(rest), middle
            else:
                high = middle
        return found

    def offset_past(self, seq: int) -> int:
        """The start of the first line that begins after the record `seq`, or the end."""
        offset = self.offset_before(seq)
        for line in self.lines(offset, self.end()):
            if (event := parsed(line)) and event["seq"] > seq:
                break
            offset += len(line)
        return offset

    def lines(self, start: int = 0, end: int | None = None) -> Iterator[bytes]:
        """Each with its newline, but for a last one that is torn or still being written."""
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            file.seek(start)
            while (end is None or start < end) and (line := file.readline(_LONGEST_LINE)):
                start += len(line)
                yield line

    def lines_backwards(self, end: int) -> Iterator[bytes]:
        with suppress(FileNotFoundError), self.path.open("rb", buffering=0) as file:
            rest = b""
            while end > 0:
                start = max(0, end - _BLOCK)
                rest, *whole = (os.pread(file.fileno(), end - start, start) + rest).splitlines(keepends=True) or [b""]
                yield from reversed(whole)
                if start == 0 or len(rest) > _LONGEST_LINE:
                    yield rest
                    rest = b""
                end = start

    def ends_at(self, anchor: Anchor) -> bool:
        """Whether the line that `anchor` names is still where it was."""
        start = anchor.size - _ENDING_BYTES
        return anchor == self.start or (start > 0 and next(self.lines(start), b"") == ending(anchor.hash))


def chained(previous: str, content: bytes) -> str:
    return hashlib.sha256(previous.encode() + content).hexdigest()


def ending(hash: str) -> bytes:
    return f',"hash":"{hash}"}}\n'.encode()


def follows(previous: str, line: bytes) -> bool:
    return line.endswith(ending(chained(previous, line[:-_ENDING_BYTES])))


def parsed(line: bytes) -> Event | None:
    """An event, with its `seq`, `key`, `workspace` and `hash`. None if the line is damaged."""
    event = decoded(line.decode("ascii")) if line.isascii() else None
    if event is None or type(event.get("seq")) is not int:
        return None
    return event if all(type(event.get(field)) is str for field in ("key", "workspace", "hash")) else None


def last_seq(event: Event) -> int:
    seq: int = event["seq"] + len(event["targets"]) - 1
    return seq
