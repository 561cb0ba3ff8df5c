"""What lies outside the agent's trees in the shell isolate: the engine's own small, read-only system."""

import errno
import os
import stat

from bashkit import Bash, FileSystem

_DIRECTORY = (stat.S_IFDIR | 0o755, 0, 0)
_LISTINGS = {
    b"/": (b"bin", b"dev", b"etc", b"home", b"tmp", b"usr", b"workspace"),
    b"/home": (b"agent",),
}
_BORROWED = (b"/bin/", b"/dev/", b"/etc/", b"/usr/")


class SystemFiles:
    def __init__(self) -> None:
        self._engine: FileSystem | None = None

    def load(self) -> None:
        """Call this between scripts. A shell's own handle cannot be used from a callback, but an imported one can."""
        if self._engine is None:
            self._engine = FileSystem.from_capsule(Bash(username="agent", hostname="workstead").fs().to_capsule())

    def is_directory(self, path: bytes) -> bool:
        return path in _LISTINGS

    def stat(self, path: bytes) -> tuple[int, int, int]:
        if path in _LISTINGS:
            return _DIRECTORY
        if path == b"/dev/null":
            return (stat.S_IFREG | 0o666, 0, 0)
        return _metadata(self._holding(path).stat(path.decode()))

    def list(self, path: bytes) -> list[tuple[bytes, tuple[int, int, int]]]:
        if path in _LISTINGS:
            return [(name, _DIRECTORY) for name in _LISTINGS[path]]
        if not stat.S_ISDIR(self.stat(path)[0]):
            raise OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR))
        entries = self._holding(path).read_dir(path.decode())
        return [(entry["name"].encode(), _metadata(entry["metadata"])) for entry in entries]

    def read(self, path: bytes) -> bytes:
        if stat.S_ISDIR(self.stat(path)[0]):
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        return b"" if path == b"/dev/null" else self._holding(path).read_file(path.decode())

    def _holding(self, path: bytes) -> FileSystem:
        if self._engine and (path + b"/").startswith(_BORROWED) and self._engine.exists(path.decode()):
            return self._engine
        raise OSError(errno.ENOENT, os.strerror(errno.ENOENT))


def _metadata(described: dict[str, object]) -> tuple[int, int, int]:
    kind = stat.S_IFDIR if described["file_type"] == "directory" else stat.S_IFREG
    return (kind | int(str(described["mode"])), int(str(described["size"])), 0)
