"""Pydantic AI's workspace protocols, on `ws.fs` and `auto`."""

import math
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager
from typing import Any, TypeVar

from pydantic_ai.workspaces import (
    CommandResult,
    FileEntry,
    WorkspaceOutputLimitError,
    WorkspaceRef,
    WorkspaceTimeoutError,
    WorkspaceUnavailableError,
)

import workstead
from workstead._errors import ClosedError, FormatError, InvalidArgumentError, NotFoundError, UnavailableError
from workstead.aio._bridge import in_own_thread, in_thread
from workstead.integrations._as_agent import WORKING_DIR, catch_up, realpath, remarks, result_or_kill, script_of
from workstead.integrations.pydantic_ai import _files
from workstead.integrations.pydantic_ai._source import PROVIDER, Source

T = TypeVar("T")

_OUTPUT_LIMIT = 16 << 20  # a result's, for each stream
_SHOWN_PAST_THE_LIMIT = 64 << 10


class WorksteadBackend:
    """One workspace, for `agent.run(..., workspace=backend)`. It is opened, or made, on first use.

    Args:
        workspace: a name, or an open workspace, which is never closed. Without it, or a `ref`, a new one is made.
        ref: an existing workspace. If that is gone, nothing is made in its place.
        project: where a new one is made. By default `pydantic-ai`.
        options: those of `workstead.open`, or `server` and `token`.
    """

    def __init__(
        self,
        workspace: "str | workstead.Workspace | workstead.aio.Workspace | Source | None" = None,
        *,
        ref: WorkspaceRef | None = None,
        project: str | None = None,
        **options: Any,
    ) -> None:
        if workspace is None and project is None and ref is not None:
            workspace = ref.id
        self._source = workspace if isinstance(workspace, Source) else Source(workspace, project, options)
        if ref is not None and not self._source.owns(ref):
            raise InvalidArgumentError(f"{ref} is of another provider, project or workspace than this backend's.")
        self._name = ref.id if ref else self._source.name_for_a_new_run()
        self._exists = ref is not None or self._source.given is not None

    @property
    def ref(self) -> WorkspaceRef | None:
        """Its `id` is the workspace's name."""
        return WorkspaceRef(provider=PROVIDER, id=self._name) if self._exists else None

    async def working_dir(self) -> str:
        await self._on_files(lambda files: files.exists("."))
        return WORKING_DIR

    async def run(
        self,
        command: str | Sequence[str],
        *,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        return await self.run_in_directory(command, cwd=WORKING_DIR, shell=shell, env=env, timeout=timeout)

    async def run_in_directory(
        self,
        command: str | Sequence[str],
        *,
        cwd: str,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        script = _script(command, shell)
        if timeout is not None and not (isinstance(timeout, int | float) and 0 < timeout < math.inf):
            raise ValueError(f"timeout is a positive number of seconds, or None for no limit, not {timeout!r}.")
        async with self._held() as workspace:
            run = await in_thread(
                lambda: workspace.runtime.exec(script, cwd=cwd, env=env, timeout=timeout), lambda run: run.kill()
            )
            result = await result_or_kill(run)
            if result.status == "cancelled":
                await in_thread(lambda: workspace.runtime.exec("").result())  # raises if closing is what ended it
        stdout, stderr = result.stdout, result.stderr + remarks(result, result.stderr)
        if result.status == "timed_out":
            raise WorkspaceTimeoutError(f"The command timed out after {timeout:g} s.", stdout=stdout, stderr=stderr)
        if result.truncated:
            raise WorkspaceOutputLimitError(
                f"The command printed over {_OUTPUT_LIMIT >> 20} MiB, and ended with exit code {result.exit_code}. "
                + " ".join(["Send its output to a file.", *result.notices]),
                limit=_OUTPUT_LIMIT,
                stdout=stdout[:_SHOWN_PAST_THE_LIMIT],
                stderr=stderr[:_SHOWN_PAST_THE_LIMIT],
            )
        return CommandResult(exit_code=result.exit_code, stdout=stdout, stderr=stderr)

    async def read_bytes(self, path: str) -> bytes:
        return await self._on_files(_files.read, path)

    async def write_bytes(self, path: str, data: bytes) -> None:
        await self._on_files(_files.write, path, data)

    async def stat(self, path: str) -> FileEntry:
        return await self._on_files(_files.entry, path)

    async def list_dir(self, path: str) -> Sequence[FileEntry]:
        return await self._on_files(_files.entries, path)

    async def make_dir(self, path: str) -> None:
        await self._on_files(lambda files: files.mkdir(path, parents=True, exist_ok=True))

    async def remove(self, path: str) -> None:
        await self._on_files(_files.remove, path)

    async def exists(self, path: str) -> bool:
        return bool(await self._on_files(lambda files: files.exists(path)))

    async def realpath(self, path: str) -> str:
        return await self._on_files(realpath, path)

    async def move(self, src: str, dst: str) -> None:
        await self._on_files(_files.move, src, dst)

    async def copy(self, src: str, dst: str) -> None:
        await self._on_files(_files.copy, src, dst)

    async def close(self) -> None:
        """Close the workspace if this opened it, ending its processes. Its files stay, and the next use reopens it."""
        await in_thread(lambda: self._source.lender.close(self._name))

    async def destroy(self) -> None:
        """Close the workspace, and delete it for good. On a home, one that is open elsewhere is refused."""
        if self._source.given:
            raise InvalidArgumentError(f"You opened {self._name}. Close it, then use workstead.Home().delete.")
        await self.close()
        if self._exists:
            await in_thread(lambda: self._source.lender.place.delete(self._name))

    async def _on_files(self, work: Callable[..., T], *arguments: Any) -> T:
        def call() -> T:
            with _as_unavailable(), self._lent() as workspace:
                catch_up(workspace)  # the protocol has files follow a command that is still running
                return work(workspace.fs, *arguments)

        return await in_thread(call)

    @contextmanager
    def _lent(self) -> Iterator[workstead.Workspace]:
        with self._source.lend(self._name, create=not self._exists) as workspace:
            self._exists = True  # on the opening thread, so that cancelling cannot lose the ref
            yield workspace

    @asynccontextmanager
    async def _held(self) -> AsyncIterator[workstead.Workspace]:
        loan = ExitStack()
        with _as_unavailable():
            workspace = await in_thread(lambda: loan.enter_context(self._lent()), lambda _: loan.close())
            try:
                yield workspace
            finally:
                # Not on the loop, since it may close another workspace. It goes ahead even if the wait is cancelled.
                await in_own_thread(loan.close)


@contextmanager
def _as_unavailable() -> Iterator[None]:
    try:
        yield
    except (ClosedError, FormatError, NotFoundError, UnavailableError) as error:
        raise WorkspaceUnavailableError(str(error)) from error


def _script(command: str | Sequence[str], shell: bool) -> str:
    if isinstance(command, str) != shell:
        raise TypeError("Give a string with shell=True, or a list of arguments without it.")
    return command if isinstance(command, str) else script_of(command)
