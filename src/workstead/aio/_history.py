from workstead._history import History as Blocking
from workstead.aio._bridge import Wrapper, awaitable, in_thread
from workstead.aio._files import Files


class History(Wrapper[Blocking]):
    """See `workstead.History`."""

    checkpoint = awaitable(Blocking.checkpoint)
    delete_snapshot = awaitable(Blocking.delete_snapshot)
    diff = awaitable(Blocking.diff)
    restore = awaitable(Blocking.restore)
    show = awaitable(Blocking.show)
    snapshot = awaitable(Blocking.snapshot)
    snapshots = awaitable(Blocking.snapshots)
    steps = awaitable(Blocking.steps)
    undo = awaitable(Blocking.undo)

    async def at(self, point: str) -> Files:
        return Files(await in_thread(lambda: self._blocking.at(point)))
