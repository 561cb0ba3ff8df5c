from typing import Self

from workstead._remote import client as blocking
from workstead.aio._bridge import Closing, Wrapper, awaitable, in_thread, opening, opening_method
from workstead.aio._guard import Audit
from workstead.aio._workspace import Workspace


class Tokens(Wrapper[blocking.Tokens]):
    """See `workstead.Tokens`."""

    create = awaitable(blocking.Tokens.create)
    list = awaitable(blocking.Tokens.list)
    revoke = awaitable(blocking.Tokens.revoke)


class Client(Closing[blocking.Client]):
    """See `workstead.Client`."""

    def __init__(self, client: blocking.Client) -> None:
        super().__init__(client)
        self.url = client.url
        self.tokens = Tokens(client.tokens)

    archive = awaitable(blocking.Client.archive)
    artifacts = awaitable(blocking.Client.artifacts)
    delete = awaitable(blocking.Client.delete)
    delete_artifact = awaitable(blocking.Client.delete_artifact)
    delete_template = awaitable(blocking.Client.delete_template)
    fsck = awaitable(blocking.Client.fsck)
    gc = awaitable(blocking.Client.gc)
    health = awaitable(blocking.Client.health)
    images = awaitable(blocking.Client.images)
    list = awaitable(blocking.Client.list)
    open = opening_method(blocking.Client.open, Workspace)
    templates = awaitable(blocking.Client.templates)
    usage = awaitable(blocking.Client.usage)

    async def audit(self, name: str) -> Audit:
        return Audit(await in_thread(lambda: self._blocking.audit(name)))

    async def __aenter__(self) -> Self:
        return self


connect = opening(blocking.connect, Client)
