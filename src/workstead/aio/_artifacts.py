from workstead._git.artifacts.api import Artifacts as Blocking
from workstead.aio._bridge import Wrapper, awaitable


class Artifacts(Wrapper[Blocking]):
    """See `workstead.Artifacts`."""

    clone = awaitable(Blocking.clone)
    create = awaitable(Blocking.create)
    delete = awaitable(Blocking.delete)
    get = awaitable(Blocking.get)
    list = awaitable(Blocking.list)
    pull = awaitable(Blocking.pull)
    push = awaitable(Blocking.push)
    restore = awaitable(Blocking.restore)
