"""What the door needs from a place that holds files: the staged database, or the scratch directory."""

import errno
import io
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

from workstead._errors import file_error
from workstead._store import Node


class Volume(Protocol):
    """The door has resolved every link and checked every precondition before it calls these."""

    def lookup(self, directory: Node, name: bytes) -> Node | None: ...

    def children(self, directory: Node) -> dict[bytes, Node]: ...

    def read(self, node: Node) -> Iterator[bytes]: ...

    def open(self, node: Node) -> io.RawIOBase: ...

    def readlink(self, node: Node) -> bytes: ...

    def create(
        self, directory: Node, name: bytes, mode: int, data: Iterable[bytes] = (), mtime_ns: int | None = None
    ) -> Node: ...

    def write(self, node: Node, data: Iterable[bytes], *, append: bool = False) -> None: ...

    def set_mode(self, node: Node, permissions: int) -> None: ...

    def set_time(self, node: Node, mtime_ns: int) -> None: ...

    def link(self, directory: Node, name: bytes, node: Node) -> None: ...

    def unlink(self, directory: Node, name: bytes, node: Node) -> None: ...

    def move(self, directory: Node, name: bytes, node: Node, new_directory: Node, new_name: bytes) -> None: ...


class Spot(NamedTuple):
    """A name in a directory, which may or may not hold something."""

    path: bytes  # absolute, with no links or dots in it
    given: bytes  # as the caller wrote it, for errors
    volume: Volume
    parent: Node
    name: bytes
    found: Node | None

    @property
    def node(self) -> Node:
        """What is here. Raises ENOENT if nothing is."""
        if self.found is None:
            raise file_error(errno.ENOENT, self.given)
        return self.found

    def below(self, name: bytes, found: Node | None) -> "Spot":
        given = self.given + name if self.given.endswith(b"/") else self.given + b"/" + name
        return Spot(self.path + b"/" + name, given, self.volume, self.node, name, found)
