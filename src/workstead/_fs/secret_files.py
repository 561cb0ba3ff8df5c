"""`/secrets`: files that one run may read, held only in memory."""

import errno
import io
import stat
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn

from workstead._errors import file_error
from workstead._store import Node

SECRETS = b"/secrets"


class SecretFiles:
    """A `Volume` of one directory, whose nodes carry their content itself."""

    root = Node(0, stat.S_IFDIR | 0o755, 0, 0, 1, b"")

    def __init__(self, files: Iterable[tuple[str, bytes]]) -> None:
        self._nodes = {
            name.encode(): Node(number, stat.S_IFREG | 0o400, len(data), 0, 1, data)
            for number, (name, data) in enumerate(files, 1)
        }

    def lookup(self, directory: Node, name: bytes) -> Node | None:
        return self._nodes.get(name)

    def children(self, directory: Node) -> dict[bytes, Node]:
        return dict(self._nodes)

    def read(self, node: Node) -> Iterator[bytes]:
        return iter([node.content])

    def open(self, node: Node) -> io.RawIOBase:
        file: Any = io.BytesIO(node.content)
        return file  # type: ignore[no-any-return]

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise file_error(errno.EROFS, SECRETS)

    readlink = create = write = set_mode = set_time = link = unlink = move = _refuse
