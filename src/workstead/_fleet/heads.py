"""A workspace's head: the one object that says who owns it and what it consists of. Only a swap changes it."""

import os
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, NamedTuple

import msgpack

from workstead._errors import FormatError
from workstead._fleet.bucket import Bucket, Found
from workstead._fleet.founding import FORMAT
from workstead._home.names import Name, is_valid_part

_AT_ONCE = 16
_HEADS = "heads"
_BETWEEN = "!"  # it sorts before all that a name may hold, so keys are in the order of names


class Head(NamedTuple):
    epoch: int = 0
    owner: str | None = None
    exists: bool = False  # without a database it is only an audit log, or nothing yet
    manifest: str | None = None  # lists the parts that have been compacted
    recent: tuple[str, ...] = ()  # the parts since
    tail: bytes = b""  # the changes since those, while they are few
    weight: int = 0  # the parts' bytes, uncompressed
    summary: Mapping[str, Any] = {}  # what can be asked without fetching it

    def encoded(self) -> bytes:
        """Its length is odd exactly if the workspace exists, so that a listing tells."""
        spans: list[list[Any]] = []
        for writer, _, number in (part.rpartition("-") for part in self.recent):
            if spans and spans[-1][0::2] == [writer, int(number) - 1]:
                spans[-1][2] += 1
            else:
                spans.append([writer, int(number), int(number)])
        fields = self._replace(recent=spans)  # type: ignore[arg-type]
        content, longer = (bytes(msgpack.packb([FORMAT, os.urandom(size), *fields])) for size in (8, 9))
        return content if len(content) % 2 == self.exists else longer


class Seen(NamedTuple):
    head: Head
    version: str | None  # None if there is no object yet


def key_of(name: Name) -> str:
    return f"{_HEADS}/{_BETWEEN.join(name)}"


def folder_of(name: Name) -> str:
    """Where its parts are."""
    return f"parts/{_BETWEEN.join(name)}"


def read(bucket: Bucket, name: Name) -> Seen:
    return decoded(name, bucket.get(key_of(name)))


def read_all(bucket: Bucket, names: Iterable[Name]) -> Iterator[tuple[Name, Seen | FormatError]]:
    """Several at a time. One that is damaged does not hide the others."""

    def one(name: Name) -> tuple[Name, Seen | FormatError]:
        try:
            return name, read(bucket, name)
        except FormatError as error:
            return name, error

    with ThreadPoolExecutor(_AT_ONCE, "workstead-download") as threads:
        waiting = iter(names)
        while batch := list(islice(waiting, 16 * _AT_ONCE)):
            yield from threads.map(one, batch)


def decoded(name: Name, found: Found | None) -> Seen:
    if found is None:
        return Seen(Head(), None)
    try:
        version, _, *fields = msgpack.unpackb(found.content)
        if version > FORMAT:
            raise FormatError(f"{name} has format version {version}. Upgrade Workstead on this node.")
        head = Head(*fields)
        recent = (f"{writer}-{number}" for writer, first, last in fields[4] for number in range(first, last + 1))
        return Seen(head._replace(recent=tuple(recent)), found.version)
    except (ValueError, TypeError, IndexError):
        raise FormatError(f"The head of {name} in the bucket is damaged. Restore a backup.") from None


def names(
    bucket: Bucket, project: str | None = None, after: Name | None = None, *, deleted_too: bool = False
) -> Iterator[Name]:
    """In order."""
    starts = [key_of(each) for each in (after, project and Name(project, "")) if each]
    for key, size, _ in bucket.list(_HEADS, max(starts, default=None)):
        name = Name(*key.removeprefix(f"{_HEADS}/").partition(_BETWEEN)[::2])
        if project not in (None, name.project):
            return
        if (size % 2 or deleted_too) and all(map(is_valid_part, name)):
            yield name
