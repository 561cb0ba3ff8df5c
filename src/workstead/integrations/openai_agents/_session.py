"""A session's life, its commands and its ports."""

import io
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from agents.sandbox import errors
from agents.sandbox.manifest import Manifest
from agents.sandbox.materialization import MaterializationResult
from agents.sandbox.session import SandboxSessionState
from agents.sandbox.session.pty_types import PtyExecUpdate
from agents.sandbox.snapshot import NoopSnapshot
from agents.sandbox.types import ExecResult, ExposedPortEndpoint, User

import workstead
from workstead.integrations._as_agent import remarks, result_or_kill
from workstead.integrations.openai_agents import _archives
from workstead.integrations.openai_agents._commands import done_on_files, script_for
from workstead.integrations.openai_agents._files import FileSession, read_error, write_error
from workstead.integrations.openai_agents._handle import Handle
from workstead.integrations.openai_agents._manifest import HostPaths, require_no_user, require_supported
from workstead.integrations.openai_agents._processes import Processes

_CANNOT_RUN = 126


class WorksteadSandboxSessionState(SandboxSessionState):
    """`workspace` is the name of the session's workspace, as `workstead.open` takes it."""

    type: Literal["workstead"] = "workstead"
    workspace: str


class Session(FileSession):
    state: WorksteadSandboxSessionState

    def __init__(self, state: WorksteadSandboxSessionState, handle: Handle, resumed_within: HostPaths | None = None):
        self.state = state
        self.handle = handle
        self._resumed_within = resumed_within
        self._processes = Processes()
        self._exposed: set[int] = set()
        self._running = False

    @property
    def _root(self) -> str:
        return str(self._workspace_root_path())

    async def running(self) -> bool:
        return self._running

    async def _probe_workspace_root_for_preserved_resume(self) -> bool:
        return False  # `_start_workspace` decides

    async def _start_workspace(self) -> None:
        """Files that are still there are newer than any snapshot, so one is restored only in their absence."""
        await self.mkdir(self._root, parents=True)
        if await self._is_filled():
            await self._reapply_ephemeral_manifest_on_resume()
            return
        snapshot = self.state.snapshot
        if await snapshot.restorable(dependencies=self.dependencies):
            with closing(await snapshot.restore(dependencies=self.dependencies)) as archive:
                await self._extract(lambda ws: _archives.replace(ws, self._root, archive, self._mounts()))
            await self._reapply_ephemeral_manifest_on_resume()
        elif self.state.workspace_root_ready and not isinstance(snapshot, NoopSnapshot):
            raise workstead.NotFoundError(
                f"The workspace {self.handle.name} and its snapshot {snapshot.id!r} are both gone, so the session's "
                "files cannot be brought back. Put the snapshot back, or create a new session."
            )
        else:
            await self._apply_manifest()
        if self.handle.disposable:
            await self.handle.use(lambda ws: ws.history.snapshot(self._filled_label))

    @property
    def _filled_label(self) -> str:
        return f"session {self.state.session_id} started"

    async def _is_filled(self) -> bool:
        if not self.handle.disposable:
            return self.state.workspace_root_ready
        # That it exists is not enough: an earlier resume may have made it, and died before filling it.
        return any(
            point.label == self._filled_label for point in await self.handle.use(lambda ws: ws.history.snapshots())
        )

    async def _after_start(self) -> None:
        self._running = True

    async def _after_start_failed(self) -> None:
        await self.shutdown()  # `async with` does not, when entering fails

    async def _shutdown_backend(self) -> None:
        self._running = False
        try:
            while self._exposed:
                await self.handle.use(lambda ws: ws.unexpose(self._exposed.pop()))
        finally:
            await self.handle.close()

    async def _validate_manifest_application(
        self, *, only_ephemeral: bool = False, manifest: Manifest | None = None, session_running: bool | None = None
    ) -> None:
        require_supported(manifest or self.state.manifest)
        if manifest is None and self._resumed_within is not None:
            self._resumed_within.check_sources(self.state.manifest, only_ephemeral=only_ephemeral)

    async def _apply_manifest(
        self, *, only_ephemeral: bool = False, provision_accounts: bool = True
    ) -> MaterializationResult:
        await self._validate_manifest_application(only_ephemeral=only_ephemeral)
        return await super()._apply_manifest(only_ephemeral=only_ephemeral, provision_accounts=False)

    def _should_compute_snapshot_fingerprint_on_persist(self) -> bool:
        return False

    def _mounts(self) -> set[Path]:
        return {
            path.relative_to(self._root) for path in map(Path, self.handle.mounts) if path.is_relative_to(self._root)
        }

    async def persist_workspace(self) -> io.IOBase:
        skipped = self._persist_workspace_skip_relpaths() | self._mounts()
        return await self._on_files(
            lambda fs: _archives.pack(fs, self._root, skipped), None, lambda error: read_error(self._root, error)
        )

    async def hydrate_workspace(self, data: io.IOBase) -> None:
        await self._extract(lambda ws: _archives.unpack(ws.fs, self._root, data))

    async def _extract(self, work: Callable[[workstead.Workspace], None]) -> None:
        try:
            await self.handle.use(work)
        except (OSError, workstead.InvalidArgumentError) as error:
            raise write_error(self._root, error) from error

    def _prepare_exec_command(
        self, *command: str | Path, shell: bool | list[str], user: str | User | None
    ) -> list[str]:
        require_no_user(user)
        return super()._prepare_exec_command(*command, shell=shell, user=None)

    async def _start(self, command: Sequence[str], timeout: float | None, tty: bool = False) -> workstead.Run:
        env = await self.state.manifest.environment.resolve()
        return await self.handle.use(
            lambda ws: ws.runtime.exec(script_for(ws, command, env), cwd=self._root, env=env, timeout=timeout, pty=tty),
            if_abandoned=lambda run: run.kill(),
        )

    async def _exec_internal(self, *command: str | Path, timeout: float | None = None) -> ExecResult:
        words = [str(word) for word in command]
        try:
            if await self.handle.use(lambda ws: done_on_files(ws.fs, words)):
                return ExecResult(stdout=b"", stderr=b"", exit_code=0)
            result = await result_or_kill(await self._start(words, timeout))
        except (workstead.Error, OSError) as error:
            raise errors.ExecTransportError(command=command, cause=error, message=str(error)) from error
        if result.status == "timed_out":
            raise errors.ExecTimeoutError(command=command, timeout_s=timeout)
        if result.truncated:
            message = f"The command exited with {result.exit_code}, but printed over 16 MiB. Send its output to a file."
            raise errors.ExecTransportError(command=command, message=message, retryable=False)
        stderr = result.stderr_bytes + remarks(result, result.stderr).encode(errors="replace")
        return ExecResult(stdout=result.stdout_bytes, stderr=stderr, exit_code=result.exit_code)

    def supports_pty(self) -> bool:
        return True

    async def pty_exec_start(
        self,
        *command: str | Path,
        timeout: float | None = None,
        shell: bool | list[str] = True,
        user: str | User | None = None,
        tty: bool = False,
        yield_time_s: float | None = None,
        max_output_tokens: int | None = None,
    ) -> PtyExecUpdate:
        words = self._prepare_exec_command(*command, shell=shell, user=user)
        try:
            return await self._processes.start(
                await self._start(words, timeout, tty), tty, yield_time_s, max_output_tokens
            )
        except (workstead.InvalidArgumentError, workstead.NotFoundError) as error:
            # The model can mend these, and an exception would end its whole run.
            return PtyExecUpdate(None, f"workstead: {error}\n".encode(errors="replace"), _CANNOT_RUN, None)
        except (workstead.Error, OSError) as error:
            raise errors.ExecTransportError(command=words, cause=error, message=str(error)) from error

    async def pty_write_stdin(
        self, *, session_id: int, chars: str, yield_time_s: float | None = None, max_output_tokens: int | None = None
    ) -> PtyExecUpdate:
        return await self._processes.type(session_id, chars, yield_time_s, max_output_tokens)

    async def pty_terminate_all(self) -> None:
        await self._processes.kill_all()

    async def _resolve_exposed_port(self, port: int) -> ExposedPortEndpoint:
        try:
            url = urlsplit(await self.handle.use(lambda ws: ws.expose(port)))
        except workstead.Error as error:
            raise errors.ExposedPortUnavailableError(
                port=port, exposed_ports=self.state.exposed_ports, reason="backend_unavailable", cause=error
            ) from error
        self._exposed.add(port)
        tls = url.scheme == "https"
        return ExposedPortEndpoint(str(url.hostname), url.port or (443 if tls else 80), tls, url.query)
