import asyncio
import functools
from collections.abc import Callable, Coroutine, Mapping
from typing import Any, Concatenate, Self

from workstead._runtime.result import Result
from workstead._runtime.run import Run as BlockingRun
from workstead._tools import ToolResult
from workstead._tools import Tools as BlockingTools
from workstead._workspace import workspace as blocking
from workstead._workspace.opening import open as open_blocking
from workstead.aio._artifacts import Artifacts
from workstead.aio._bridge import (
    Closing,
    Opening,
    P,
    Wrapper,
    awaitable,
    clean_up,
    immediate,
    in_own_thread,
    opening,
    taking_async,
)
from workstead.aio._files import Files
from workstead.aio._git import Git
from workstead.aio._guard import Audit, Egress, Policy, Secrets
from workstead.aio._history import History
from workstead.aio._runtime import Runtime


class Tools(Wrapper[BlockingTools]):
    """See `workstead.Tools`."""

    schemas = immediate(BlockingTools.schemas)

    def read_only(self) -> "Tools":
        return Tools(self._blocking.read_only())

    async def call(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> ToolResult:
        """Cancelling this kills the command, if the tool is `exec`."""
        runs: list[BlockingRun] = []
        cancelled = False

        def started(run: BlockingRun) -> None:
            runs.append(run)
            if cancelled:
                run.kill()

        try:
            return await in_own_thread(lambda: self._blocking.call(name, arguments, _on_run=started))
        except asyncio.CancelledError:
            cancelled = True
            for run in runs:
                await clean_up(run.kill)
            raise


def _killed_if_cancelled(
    method: Callable[Concatenate[blocking.Workspace, P], Result],
) -> Callable[Concatenate["Workspace", P], Coroutine[Any, Any, Result]]:
    @functools.wraps(method)
    async def run(self: "Workspace", /, *args: Any, **kwargs: Any) -> Result:
        started = await self.runtime.exec(*args, **kwargs)
        try:
            return await started.result()
        except asyncio.CancelledError:
            await clean_up(started._blocking.kill)
            raise

    return run


class Workspace(Closing[blocking.Workspace]):
    """See `workstead.Workspace`. Cancelling `run` kills the command."""

    def __init__(self, workspace: blocking.Workspace) -> None:
        super().__init__(workspace)
        self.name = workspace.name
        self.fs = Files(workspace.fs)
        self.runtime = Runtime(workspace.runtime)
        self.git = Git(workspace.git)
        self.artifacts = Artifacts(workspace.artifacts)
        self.history = History(workspace.history)
        self.tools = Tools(workspace.tools)
        self.audit = Audit(workspace.audit)
        self.egress = Egress(workspace.egress)
        self.policy = Policy(workspace.policy)
        self.secrets = Secrets(workspace.secrets)

    run = _killed_if_cancelled(blocking.Workspace.run)
    publish = awaitable(blocking.Workspace.publish)
    expose = awaitable(blocking.Workspace.expose)
    unexpose = awaitable(blocking.Workspace.unexpose)
    health = awaitable(blocking.Workspace.health)
    usage = awaitable(blocking.Workspace.usage)
    save_template = awaitable(blocking.Workspace.save_template)

    def fork(self, name: str, *, at: str | None = None) -> "Opening[Workspace]":
        return opening(self._blocking.fork, Workspace)(name, at=at)

    async def __aenter__(self) -> Self:
        return self


open = opening(taking_async(open_blocking), Workspace)
