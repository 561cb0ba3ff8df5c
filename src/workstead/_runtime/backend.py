"""What a backend is. `workstead.testing.BackendSuite` holds an implementation to these contracts."""

from collections.abc import Collection
from typing import Any, Literal, Protocol, TypeVar, cast, runtime_checkable

from workstead._fs.mirror import Mirror
from workstead._runtime.job import Job

_Service = TypeVar("_Service")


class Context:
    """The workspace that a backend is being started for."""

    def __init__(self, name: str, mirror: Mirror) -> None:
        self.name = name
        self._mirror = mirror
        self._services: dict[type, Any] = {}

    def _service(self, kind: type[_Service]) -> _Service:
        """One `kind(mirror)` for all of a workspace's sessions, closed after them. Call this only from `start`."""
        if kind not in self._services:
            self._services[kind] = cast(Any, kind)(self._mirror)
        return cast(_Service, self._services[kind])


class Session(Protocol):
    """A backend at work for one workspace. While no job runs it should hold no process."""

    def run(self, job: Job) -> int:
        """Run one job to its end, and return its exit code. Several threads may call this at once.

        Read and write files only through `job.fs`; the runtime commits them as one step afterwards.
        Register `job.on_signal` before anything slow. When a signal ends the job, return 128 plus its number.
        Raise `UnavailableError` if the job cannot start on this machine. Any other exception makes the run
        `lost`, and drops its writes.
        """

    def close(self) -> None:
        """Release everything. Called once, after every job has returned."""


@runtime_checkable
class Backend(Protocol):
    """A way to run code: only settings, so one object can serve many workspaces."""

    @property
    def id(self) -> str:
        """What `backend=` calls it. Unique in a workspace, and never `auto`."""

    @property
    def read_only(self) -> bool:
        """If so, `job.fs` refuses to change anything outside `/tmp`."""

    @property
    def description(self) -> str:
        """A sentence or two that tell a model what this backend suits, and what it cannot do."""

    def start(self, context: Context) -> Session:
        """Called on a workspace's first use of this backend."""


@runtime_checkable
class BashBackend(Backend, Protocol):
    """A backend that `auto` may choose."""

    @property
    def _bash(self) -> Literal["real", "emulated"]: ...

    @property
    def _own_programs(self) -> Collection[str]:
        """Programs that this backend has and the other kind lacks, or has another version of."""
