"""Small files that belong to a whole home: tokens, templates and notes. In a fleet they are the bucket's."""

import os
from contextlib import suppress
from pathlib import Path

from workstead._host.directory import make_private, sync, write_atomically


class Shelf:
    """Keys are paths from the home. A change is durable when its call returns."""

    def __init__(self, home: Path) -> None:
        self._home = home

    def read(self, key: str) -> bytes | None:
        with suppress(FileNotFoundError), open(f"{self._home}/{key}", "rb") as file:
            return file.read()
        return None

    def write(self, key: str, content: bytes) -> None:
        make_private((path := self._home / key).parent)
        write_atomically(path, [content])

    def remove(self, key: str) -> bool:
        """Returns whether it was there."""
        try:
            (path := self._home / key).unlink()
        except FileNotFoundError:
            return False
        sync(path.parent)
        return True

    def keys(self, folder: str) -> list[str]:
        """All beneath it."""
        walked = os.walk(self._home / folder)
        return [os.path.relpath(f"{parent}/{name}", self._home) for parent, _, names in walked for name in names]
