"""Create, resume and delete sessions."""

import posixpath
import uuid
from collections.abc import Iterable
from contextlib import suppress
from os import PathLike
from typing import Any, Literal

from agents.sandbox.manifest import Manifest
from agents.sandbox.session import Dependencies, Instrumentation, SandboxSession, SandboxSessionState
from agents.sandbox.session.sandbox_client import BaseSandboxClient, BaseSandboxClientOptions
from agents.sandbox.snapshot import LocalSnapshotSpec, SnapshotBase, SnapshotSpec, resolve_snapshot
from agents.sandbox.snapshot_defaults import default_local_snapshot_base_dir

import workstead
from workstead import InvalidArgumentError, NotFoundError, aio
from workstead.aio._bridge import in_thread
from workstead.integrations._lender import borrowed
from workstead.integrations._place import Place
from workstead.integrations.openai_agents._handle import Handle
from workstead.integrations.openai_agents._manifest import HostPaths, require_supported
from workstead.integrations.openai_agents._session import Session, WorksteadSandboxSessionState


class WorksteadSandboxClientOptions(BaseSandboxClientOptions):
    """`exposed_ports` are those that `session.resolve_exposed_port` may be asked for."""

    type: Literal["workstead"] = "workstead"
    exposed_ports: tuple[int, ...] = ()


class WorksteadSandboxClient(BaseSandboxClient[WorksteadSandboxClientOptions | None]):
    """Runs a `SandboxAgent` in Workstead.

    `workspace` is a name or an open workspace, which every session uses and none deletes. Without one, each session
    gets a new workspace in `project`, which `delete` removes. `host_paths` are the files and folders that a resumed
    state may name, for snapshots and manifest sources. `options` are those of `workstead.open`, or `server` and
    `token`.
    """

    backend_id = "workstead"
    supports_default_options = True

    def __init__(
        self,
        workspace: str | workstead.Workspace | aio.Workspace | None = None,
        *,
        project: str = "openai-agents",
        host_paths: Iterable[str | PathLike[str]] = (),
        instrumentation: Instrumentation | None = None,
        dependencies: Dependencies | None = None,
        **options: Any,
    ) -> None:
        self._place = Place(options)
        self._workspace = workspace if isinstance(workspace, str | None) else borrowed(workspace, options)
        self._project = project
        self._mounts = [posixpath.normpath(posixpath.join("/workspace", path)) for path in options.get("mounts") or ()]
        self._host_paths = HostPaths(host_paths)
        self._instrumentation = instrumentation
        self._dependencies = dependencies

    async def create(
        self,
        *,
        snapshot: SnapshotSpec | SnapshotBase | None = None,
        manifest: Manifest | None = None,
        options: WorksteadSandboxClientOptions | None = None,
    ) -> SandboxSession:
        if not isinstance(options, WorksteadSandboxClientOptions | None):
            raise InvalidArgumentError(f"Give WorksteadSandboxClientOptions, not {type(options).__name__}.")
        manifest = Manifest() if manifest is None else manifest
        require_supported(manifest)
        if self._workspace is not None and snapshot == LocalSnapshotSpec(base_path=default_local_snapshot_base_dir()):
            snapshot = None  # the Runner's default: a copy after every run, of files that are kept anyway
        id = uuid.uuid4()
        handle = self._handle(id)
        state = WorksteadSandboxSessionState(
            session_id=id,
            workspace=handle.name,
            manifest=manifest,
            snapshot=resolve_snapshot(snapshot, str(id)),
            exposed_ports=options.exposed_ports if options else (),
        )
        self._host_paths.trust(state)
        await handle.open()
        return self._wrap_session(Session(state, handle), instrumentation=self._instrumentation)

    async def resume(self, state: SandboxSessionState) -> SandboxSession:
        if not isinstance(state, WorksteadSandboxSessionState):
            raise InvalidArgumentError(f"This state is of the {state.type!r} sandbox. Resume it with that client.")
        # The state has been in storage, so the client's own settings choose the workspace.
        handle = self._handle(state.session_id)
        if state.workspace != handle.name:
            raise InvalidArgumentError(
                f"This state is of the workspace {state.workspace!r:.220}, but this client would use {handle.name!r}. "
                "Give the client the workspace or project that the session was created with."
            )
        require_supported(state.manifest)
        state.assert_path_grants_rebound()
        self._host_paths.check_snapshot(state.snapshot)
        await handle.open(create=handle.disposable)
        return self._wrap_session(Session(state, handle, self._host_paths), instrumentation=self._instrumentation)

    async def delete(self, session: SandboxSession) -> SandboxSession:
        """End the session, and delete its workspace if that was made for it alone."""
        if not isinstance(inner := session._inner, Session):
            raise InvalidArgumentError("This session is not Workstead's. Delete it with the client that made it.")
        await inner.shutdown()
        if inner.handle.disposable:
            with suppress(NotFoundError):
                await in_thread(lambda: inner.handle.place.delete(inner.handle.name))
        return session

    def deserialize_session_state(self, payload: dict[str, object]) -> SandboxSessionState:
        return self._deserialize_session_state_payload(payload, WorksteadSandboxSessionState)

    def _handle(self, session: uuid.UUID) -> Handle:
        if self._workspace is None:
            return Handle(self._place, f"{self._project}/{session.hex}", self._mounts, disposable=True)
        return Handle(self._place, self._workspace, self._mounts, disposable=False)
