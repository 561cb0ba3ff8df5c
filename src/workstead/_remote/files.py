"""`ws.fs`, on a server."""

import errno
import io
import posixpath
from collections.abc import Iterator, Mapping
from operator import itemgetter
from typing import IO, TYPE_CHECKING, Any

from workstead._errors import ConflictError, file_error
from workstead._fs.files import Files, HostPath, Progress, Stat
from workstead._fs.paths import AnyPath, to_bytes, to_text
from workstead._fs.streams import action_of, stream_over
from workstead._remote.forwarding import Part, forwarding
from workstead._remote.link import Link, segment
from workstead._remote.streams import Download, Draft
from workstead._wire.values import decode

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


@forwarding("fs")
class RemoteFiles(Part, Files):
    def __init__(self, link: Link, point: str | None = None) -> None:
        super().__init__(link)
        self._query = {"at": point}

    def read_bytes(self, path: AnyPath) -> bytes:
        for _ in range(3):
            with Download(self._link, to_bytes(path), self._query) as file:
                try:
                    return file.readall()
                except ConflictError as error:  # it changed while the connection was down, and any one version will do
                    changed = error
        raise changed

    def write_bytes(self, path: AnyPath, data: "ReadableBuffer") -> None:
        content = data if isinstance(data, bytes) else memoryview(data).tobytes()
        self._require_the_present()
        self._link.require_room(len(content))
        self._link.tell("PUT", f"/files/{segment(to_bytes(path))}", content)

    def open(
        self,
        path: AnyPath,
        mode: str = "r",
        *,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
    ) -> IO[Any]:
        action, name = action_of(mode), to_bytes(path)
        raw: io.RawIOBase = Download(self._link, name, self._query) if action == "r" else self._draft(name, action)
        return stream_over(raw, name, mode, encoding, errors, newline)

    def walk(self, path: AnyPath = ".") -> Iterator[tuple[str, list[str], list[str]]]:
        if not (top := to_text(to_bytes(path))):
            raise file_error(errno.ENOENT, top)
        waiting = [top]
        while waiting:
            try:
                entries = self._entries(here := waiting.pop())
            except (FileNotFoundError, NotADirectoryError):
                if here == top:
                    raise
                continue  # it has gone since its parent was listed
            directories = [name for name, entry in entries.items() if entry.is_dir]
            yield here, directories, [name for name, entry in entries.items() if not entry.is_dir]
            waiting += [posixpath.join(here, name) for name in reversed(directories)]

    def import_from(
        self,
        source: HostPath,
        path: AnyPath = ".",
        *,
        progress: Progress | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        from workstead._remote import transfer

        self._require_the_present()
        transfer.import_from(self._link, source, to_bytes(path), progress, options or {})

    def export_to(self, destination: HostPath, path: AnyPath = ".", *, progress: Progress | None = None) -> None:
        from workstead._remote import transfer

        transfer.export_to(self, destination, to_bytes(path), progress)

    def _entries(self, path: AnyPath) -> dict[str, Stat]:
        """What `listdir` gives, and each name's own `stat`, without a request for each."""
        listed = self._link.paged(f"/entries/{segment(to_bytes(path))}", at=self._query["at"])
        return {entry["name"]: decode(Stat, entry["stat"]) for entry in sorted(listed, key=itemgetter("name"))}

    def _draft(self, path: bytes, action: str) -> Draft:
        """What can be known to fail fails now, and not after all has been written."""
        self._require_the_present()
        checked = self._link.send("GET", f"/writable/{segment(path)}", query={"mode": action[0].replace("r", "a")})
        found, follow = None, action[0] != "x"
        if action == "r+" or not path or self.exists(path, follow_symlinks=follow):
            found = self.stat(path, follow_symlinks=follow)
        if found and action[0] == "x":
            raise file_error(errno.EEXIST, path)
        if (found and found.is_dir) or path.endswith(b"/"):
            raise file_error(errno.EISDIR, path)
        return Draft(self._link, path, action, found.size if found else None, checked.headers.get("workstead-version"))

    def _require_the_present(self) -> None:
        if self._query["at"] is not None:
            raise file_error(errno.EROFS, detail="the past cannot be changed")
