"""Deep Agents' sandbox protocol, on `ws.fs` and `auto`."""

import posixpath
import threading
from itertools import islice
from typing import Any, Self

from deepagents.backends.protocol import (
    DeleteResult,
    EditResult,
    ExecuteResponse,
    FileDownloadResponse,
    FileInfo,
    FileUploadResponse,
    GlobResult,
    GrepResult,
    LsResult,
    ReadResult,
    SandboxBackendProtocol,
    WriteResult,
)

import workstead
from workstead._errors import InvalidArgumentError
from workstead.aio._bridge import in_thread
from workstead.integrations._as_agent import READ, WRITE, catch_up, joined, remarks, require_permission, result_or_kill
from workstead.integrations._lender import borrowed
from workstead.integrations._place import Place
from workstead.integrations.deepagents import _search, _text
from workstead.integrations.deepagents._paths import coded, explained, is_the_frameworks, located

_MOST_GLOB_MATCHES = 10_000
_TIMEOUT = 600
# What the model can mend. Anything else, such as a closed workspace, is the application's to hear about.
_MISTAKES = (OSError, ValueError)


class WorksteadSandbox(SandboxBackendProtocol):
    """A `backend` for `create_deep_agent`.

    Args:
        workspace: a name, or an open workspace, which is never closed.
        absolute_globs: have `glob` give absolute paths always, as a route of a `CompositeBackend` must.
        options: those of `workstead.open`, or `server` and `token`.
    """

    def __init__(
        self,
        workspace: "str | workstead.Workspace | workstead.aio.Workspace",
        *,
        absolute_globs: bool = False,
        **options: Any,
    ) -> None:
        self._absolute_globs = absolute_globs
        self._is_ours = isinstance(workspace, str)
        self.workspace = Place(options).open(workspace) if isinstance(workspace, str) else borrowed(workspace, options)
        self._was_read: set[str] = set()
        # One turn's tool calls run at once, and not every kind of edit is a single step.
        self._changing = threading.Lock()

    @property
    def id(self) -> str:
        return self.workspace.name

    def _current_files(self) -> workstead.Files:
        catch_up(self.workspace)  # a command of the same turn may be running, and have written
        return self.workspace.fs

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        """`timeout` is 600 seconds by default, and 0 means no limit."""
        run = self._start(command, timeout)
        try:
            return _response(run.result())
        except BaseException:  # such as Ctrl-C
            run.kill()
            raise

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        run = await in_thread(lambda: self._start(command, timeout), lambda run: run.kill())
        return _response(await result_or_kill(run))

    def ls(self, path: str) -> LsResult:
        try:
            return LsResult(entries=_search.ls(self._current_files(), path))
        except _MISTAKES as error:
            return LsResult(error=explained(error, path))

    def read(self, file_path: str, offset: int = 0, limit: int = 2000) -> ReadResult:
        try:
            path = self._permitted(file_path, READ)
            self._was_read.add(posixpath.normpath(path))
            return _text.read(self.workspace.fs, path, offset, limit)
        except _MISTAKES as error:
            return ReadResult(error=explained(error, file_path))

    def write(self, file_path: str, content: str) -> WriteResult:
        """Replaces only a file that has been read: LangChain's standard tests forbid replacing one unseen."""
        try:
            with self._changing:
                path = self._permitted(file_path, WRITE)
                may_replace = is_the_frameworks(file_path) or posixpath.normpath(path) in self._was_read
                if not may_replace and self.workspace.fs.exists(path) and self.workspace.fs.stat(path).is_file:
                    raise InvalidArgumentError(
                        "it already exists. To replace it, call read_file on it, then write again"
                    )
                self.workspace.fs.write_text(path, content)
        except _MISTAKES as error:
            return WriteResult(error=f"Error: {explained(error, file_path)}")
        return WriteResult(path=file_path)

    def edit(self, file_path: str, old_string: str, new_string: str, replace_all: bool = False) -> EditResult:
        try:
            with self._changing:
                path = self._permitted(file_path, READ, WRITE)
                count = _text.edit(self.workspace, path, old_string, new_string, replace_all)
        except _MISTAKES as error:
            return EditResult(error=f"Error: {explained(error, file_path)}")
        return EditResult(path=file_path, occurrences=count)

    def delete(self, file_path: str) -> DeleteResult:
        try:
            with self._changing:
                self._current_files().remove(located(file_path), recursive=True)
        except _MISTAKES as error:
            return DeleteResult(error=f"Error: {explained(error, file_path)}")
        return DeleteResult(path=file_path)

    def glob(self, pattern: str, path: str | None = None) -> GlobResult:
        """Gives directories too, and paths relative to a given `path`, as LangChain's standard tests require."""
        root = _search.root_for(pattern, path)
        above = root if self._absolute_globs or path is None or root == "/" else ""
        try:
            found = (
                FileInfo(path=posixpath.join(above, name + "/" * is_dir), is_dir=is_dir)
                for name, is_dir in _search.glob(self._current_files(), pattern, root)
            )
            matches = sorted(islice(found, _MOST_GLOB_MATCHES), key=lambda match: match["path"])
            is_cut = next(found, None) is not None
        except _MISTAKES as error:
            return GlobResult(error=explained(error, root))
        return GlobResult(matches=matches, truncated=is_cut, truncation_reason="budget" if is_cut else None)

    def grep(
        self, pattern: str, path: str | None = None, glob: str | None = None, *, max_count: int | None = None
    ) -> GrepResult:
        root = _search.root_for(glob, path)
        try:
            return _search.grep(self._current_files(), pattern, root, glob, max_count)
        except _MISTAKES as error:
            return GrepResult(error=explained(error, root))

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [self._upload(path, content) for path, content in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [*map(self._download, paths)]

    def close(self) -> None:
        """Close the workspace if this opened it. Its files stay."""
        if self._is_ours:
            self.workspace.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _start(self, command: str, timeout: int | None) -> workstead.Run:
        return self.workspace.runtime.exec(command, timeout=_TIMEOUT if timeout is None else timeout or None)

    def _upload(self, path: str, content: bytes) -> FileUploadResponse:
        try:
            with self._changing:
                self.workspace.fs.write_bytes(self._permitted(path, WRITE), content)
        except OSError as error:
            return FileUploadResponse(path, error=coded(error, path))
        return FileUploadResponse(path)

    def _download(self, path: str) -> FileDownloadResponse:
        try:
            return FileDownloadResponse(path, self.workspace.fs.read_bytes(self._permitted(path, READ)))
        except OSError as error:
            return FileDownloadResponse(path, error=coded(error, path))

    def _permitted(self, given: str, *bits: int) -> str:
        path, files = located(given), self._current_files()
        for bit in bits:
            require_permission(files, path, bit)
        return path


def _response(result: workstead.Result) -> ExecuteResponse:
    output = joined(result.stdout, result.stderr + remarks(result, result.stderr))
    return ExecuteResponse(output, result.exit_code, result.truncated)
