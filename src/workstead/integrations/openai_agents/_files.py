"""The session's file calls, on `ws.fs`. The errors are those of the SDK's local Unix sandbox."""

import errno
import io
import posixpath
import shutil
import stat
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, TypeVar, cast

from agents.sandbox import errors
from agents.sandbox.files import EntryKind, FileEntry
from agents.sandbox.session import BaseSandboxSession
from agents.sandbox.session.workspace_payloads import coerce_write_payload
from agents.sandbox.types import ExecResult, Permissions, User

from workstead import Files, Stat, Workspace
from workstead._errors import file_error
from workstead.integrations._as_agent import WORKING_DIR, catch_up, realpath
from workstead.integrations.openai_agents._handle import Handle
from workstead.integrations.openai_agents._manifest import require_no_user

T = TypeVar("T")
_User = str | User | None
_IN_MEMORY = 16 << 20


class FileSession(BaseSandboxSession):
    handle: Handle

    async def read(self, path: Path, *, user: _User = None) -> io.IOBase:
        def copy(fs: Files) -> io.IOBase:
            # The SDK reads the answer on the event loop, and perhaps after the workspace has closed.
            with fs.open(self._locate(fs, path), "rb") as file:
                spool = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
                shutil.copyfileobj(file, spool)
            spool.seek(0)
            return cast(io.IOBase, spool)

        return await self._on_files(copy, user, lambda error: read_error(path, error))

    async def _read_bounded(self, path: Path, *, max_bytes: int) -> bytes:
        def read(fs: Files) -> bytes:
            with fs.open(self._locate(fs, path), "rb") as file:
                return bytes(file.read(max_bytes))

        return await self._on_files(read, None, lambda error: read_error(path, error))

    async def write(self, path: Path, data: io.IOBase, *, user: _User = None) -> None:
        def write(fs: Files) -> None:
            with fs.open(self._locate(fs, path, write=True), "wb") as file:
                shutil.copyfileobj(_binary(path, data), file)

        await self._on_files(write, user, lambda error: write_error(path, error))

    async def _write_new_file(
        self, path: Path, data: io.IOBase, *, user: _User = None, owner_only: bool = False
    ) -> None:
        def create(fs: Files) -> None:
            target = self._locate(fs, path, write=True, follow=False)
            with fs.open(target, "xb") as file:
                shutil.copyfileobj(_binary(path, data), file)
            if owner_only:
                fs.chmod(target, 0o600)

        await self._on_files(
            create, user, lambda error: error if isinstance(error, FileExistsError) else write_error(path, error)
        )

    async def ls(self, path: Path | str, *, user: _User = None) -> list[FileEntry]:
        def entries(fs: Files) -> list[FileEntry]:
            folder = self._locate(fs, path)
            found = ((child, _lstat(fs, child)) for child in (f"{folder}/{name}" for name in fs.listdir(folder)))
            return [_entry(child, facts) for child, facts in found if facts]

        return await self._on_files(entries, user, lambda error: _command_error(error, "ls", path))

    async def mkdir(self, path: Path | str, *, parents: bool = False, user: _User = None) -> None:
        if str(path) == WORKING_DIR and user is None:  # every start asks, even with a token that can only read
            return
        await self._on_files(
            lambda fs: fs.mkdir(self._locate(fs, path, write=True), parents=parents, exist_ok=True),
            user,
            lambda error: write_error(path, error),
        )

    async def rm(self, path: Path | str, *, recursive: bool = False, user: _User = None) -> None:
        def remove(fs: Files) -> None:
            target = self._locate(fs, path, write=True, follow=False)
            if recursive:
                self._workspace_path_policy().validate_recursive_remove(target)
            if not recursive or fs.exists(target, follow_symlinks=False):
                fs.remove(target, recursive)

        def failure(error: OSError) -> Exception:
            return _command_error(error, "rm", path) if error.errno == errno.ENOENT else write_error(path, error)

        await self._on_files(remove, user, failure)

    async def mv(self, source: Path | str, destination: Path | str, *, user: _User = None) -> None:
        def move(fs: Files) -> None:
            old, new = (self._locate(fs, path, write=True, follow=False) for path in (source, destination))
            if fs.stat(old, follow_symlinks=False).is_dir:
                raise file_error(errno.EISDIR, old, "only a file or a link can be moved")
            fs.rename(old, new)

        await self._on_files(move, user, lambda error: _command_error(error, "mv", source, destination))

    async def same_file(
        self, left: Path | str, right: Path | str, *, follow_symlinks: bool = True, user: _User = None
    ) -> bool:
        def look(fs: Files) -> list[tuple[str, Stat | None]]:
            paths = [self._locate(fs, path, follow=follow_symlinks) for path in (left, right)]
            return [(path, _lstat(fs, path)) for path in paths]

        (one, facts), (other, others_facts) = await self._on_files(
            look, user, lambda error: _command_error(error, "test", left, "-ef", right)
        )
        if facts is None or facts.is_symlink or facts != others_facts:
            return False
        if one == other or facts.is_dir or facts.links == 1:
            return one == other
        # Two hard links that look alike. `ws.fs` has no inode numbers to tell by.
        answer = await self.exec("test", one, "-ef", other, shell=False)
        if answer.exit_code > 1:
            raise errors.ExecNonZeroError(answer, command=("test", one, "-ef", other))
        return answer.ok()

    async def _on_files(self, work: Callable[[Files], T], user: _User, failure: Callable[[OSError], Exception]) -> T:
        def call(ws: Workspace) -> T:
            catch_up(ws)  # a command that has yielded goes on writing
            return work(ws.fs)

        require_no_user(user)
        try:
            return await self.handle.use(call)
        except OSError as error:
            if (translated := failure(error)) is error:
                raise
            raise translated from error

    def _locate(self, fs: Files, path: Path | str, *, write: bool = False, follow: bool = True) -> str:
        """The path with its links resolved. Both it and `path` must be in the manifest's root or a grant."""
        policy = self._workspace_path_policy()
        given = policy.normalize_sandbox_path(path, for_write=write)
        real = realpath(fs, str(given)) if follow else posixpath.join(realpath(fs, str(given.parent)), given.name)
        if real != str(given):
            policy.normalize_sandbox_path(real, for_write=write)
        return real


def _binary(path: Path, data: io.IOBase) -> BinaryIO:
    return cast(BinaryIO, coerce_write_payload(path=path, data=data).stream)


def _lstat(fs: Files, path: str) -> Stat | None:
    return fs.stat(path, follow_symlinks=False) if fs.exists(path, follow_symlinks=False) else None


def _entry(path: str, facts: Stat) -> FileEntry:
    permissions = Permissions.from_mode(facts.mode | (stat.S_IFDIR if facts.is_dir else 0))
    return FileEntry(
        path=path, permissions=permissions, owner="agent", group="agent", size=facts.size, kind=EntryKind(facts.kind)
    )


def read_error(path: Path | str, error: OSError) -> Exception:
    if isinstance(error, FileNotFoundError):
        return errors.WorkspaceReadNotFoundError(path=Path(path), cause=error)
    failure = errors.WorkspaceArchiveReadError(path=Path(path), cause=error)
    failure.message = f"Could not read {path}: {error}"  # the SDK's own words leave the reason out
    failure.args = (failure.message,)
    return failure


def write_error(path: Path | str, error: Exception) -> Exception:
    return errors.WorkspaceArchiveWriteError(path=Path(path), cause=error, message=f"Could not write {path}: {error}")


def _command_error(error: OSError, *command: Path | str) -> Exception:
    result = ExecResult(stdout=b"", stderr=str(error).encode(errors="replace"), exit_code=1)
    return errors.ExecNonZeroError(result, command=command, cause=error)
