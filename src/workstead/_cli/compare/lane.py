"""One way of running commands, in a throwaway fork."""

import hashlib
import shutil
from collections.abc import Iterable
from typing import Any, NamedTuple, cast

from workstead._fs.files import Files, Stat
from workstead._fs.ledger import OpenStep
from workstead._runtime.result import Result
from workstead._workspace.workspace import Workspace


class Entry(NamedTuple):
    """What a path holds, times aside."""

    kind: str
    mode: int
    content: str


class Lane:
    def __init__(self, ws: Workspace, backend: str) -> None:
        self.ws = ws
        self.backend = backend
        self.touched: set[str] = set()  # by the last command

    def run(self, source: str, **options: Any) -> Result:
        before = self._scratch()
        result = self.ws.run(source, backend=self.backend, **options)
        self.touched = {path for path, _ in before.items() ^ self._scratch().items()}
        self.touched.update(change.path for change in result.changes)
        return result

    def entry(self, path: str) -> Entry | None:
        return _entry(self.ws.fs, path)

    def follow(self, leader: "Lane", paths: Iterable[str]) -> None:
        """Make these paths what they are for `leader`, in one step, so that one difference does not cause the next."""
        with self.ws._ledger.writing_at_length("compare", ".") as view:
            fs, times = Files(OpenStep(view)), {}
            for path in sorted(paths):
                if (wanted := leader.entry(path)) != _entry(fs, path):
                    _replace(fs, path, wanted, leader.ws.fs)
                if wanted and wanted.kind != "symlink":
                    times[path] = leader.ws.fs.stat(path).mtime_ns
            for path, mtime_ns in times.items():
                view.set_time(view.locate(path), mtime_ns)

    def _scratch(self) -> dict[str, Stat]:
        """A result does not list changes in /tmp, yet later commands may depend on them."""
        fs, found = self.ws.fs, {}
        for folder, directories, files in fs.walk("/tmp"):
            directories[:] = [name for name in directories if f"{folder}/{name}" != "/tmp/.cache"]
            for name in directories + files:
                found[f"{folder}/{name}"] = fs.stat(f"{folder}/{name}", follow_symlinks=False)
        return found


def _entry(fs: Files, path: str) -> Entry | None:
    if not fs.exists(path, follow_symlinks=False) or (stat := fs.stat(path, follow_symlinks=False)).kind == "other":
        return None
    if not stat.is_file:
        return Entry(stat.kind, stat.mode, fs.readlink(path) if stat.is_symlink else "")
    with fs.open(path, "rb") as file:
        return Entry(stat.kind, stat.mode, hashlib.file_digest(cast(Any, file), "sha256").hexdigest())


def _replace(fs: Files, path: str, wanted: Entry | None, source: Files) -> None:
    if fs.exists(path, follow_symlinks=False):
        kind = fs.stat(path, follow_symlinks=False).kind
        if not (wanted and wanted.kind == kind != "symlink"):
            fs.remove(path, recursive=True)
    if wanted is None:
        return
    if wanted.kind == "symlink":
        fs.symlink(wanted.content, path)
        return
    if wanted.kind == "directory":
        fs.mkdir(path, parents=True, exist_ok=True)
    else:
        with source.open(path, "rb") as original, fs.open(path, "wb") as copy:
            shutil.copyfileobj(original, copy)
    fs.chmod(path, wanted.mode)
