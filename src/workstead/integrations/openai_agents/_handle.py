"""A session's way to its workspace, off the event loop."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

from workstead import Workspace
from workstead.aio._bridge import in_thread
from workstead.integrations._place import Place

T = TypeVar("T")


class Handle:
    """Closes only what it opened, and opens that again if it is used afterwards."""

    def __init__(self, place: Place, workspace: str | Workspace, mounts: Sequence[str], *, disposable: bool) -> None:
        name = workspace if isinstance(workspace, str) else workspace.name
        self.name = name if "/" in name else f"default/{name}"
        self.place = place
        self.mounts = mounts
        self.disposable = disposable
        self._open = None if isinstance(workspace, str) else workspace
        self._borrowed = self._open is not None
        self._lock = threading.Lock()

    async def open(self, *, create: bool = True) -> None:
        await in_thread(lambda: self._workspace(create), lambda _: self._close())

    async def use(self, work: Callable[[Workspace], T], if_abandoned: Callable[[T], object] | None = None) -> T:
        return await in_thread(lambda: work(self._workspace(create=False)), if_abandoned)

    async def close(self) -> None:
        await asyncio.shield(in_thread(self._close))

    def _workspace(self, create: bool) -> Workspace:
        with self._lock:
            if self._open is None:
                self._open = self.place.open(self.name) if create else self.place.open(self.name, create=False)
            return self._open

    def _close(self) -> None:
        with self._lock:
            if self._open is not None and not self._borrowed:
                self._open.close()
                self._open = None
