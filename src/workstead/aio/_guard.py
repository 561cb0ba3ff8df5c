import functools
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, Concatenate

from workstead._audit.api import Audit as BlockingAudit
from workstead._audit.record import AuditRecord
from workstead._egress.api import Egress as BlockingEgress
from workstead._egress.api import Secrets as BlockingSecrets
from workstead._workspace.policy import Policy as BlockingPolicy
from workstead.aio._bridge import P, Wrapper, awaitable, in_own_thread, in_thread


def _stopped_with_its_reader(
    method: Callable[Concatenate[BlockingAudit, P], Iterator[AuditRecord]],
) -> Callable[Concatenate[Wrapper[BlockingAudit], P], AsyncIterator[AuditRecord]]:
    @functools.wraps(method)
    async def follow(self: Wrapper[BlockingAudit], /, *args: Any, **options: Any) -> AsyncIterator[AuditRecord]:
        stop = threading.Event()
        try:
            records = await in_thread(lambda: self._blocking._follow(stop, *args, **options))
            while record := await in_own_thread(lambda: next(records, None)):
                yield record
        finally:
            stop.set()

    return follow


class Audit(Wrapper[BlockingAudit]):
    """See `workstead.Audit`."""

    alerts = awaitable(BlockingAudit.alerts)
    follow = _stopped_with_its_reader(BlockingAudit.follow)
    records = awaitable(BlockingAudit.records)
    verify = awaitable(BlockingAudit.verify)


class Egress(Wrapper[BlockingEgress]):
    """See `workstead.Egress`."""

    get = awaitable(BlockingEgress.get)
    set = awaitable(BlockingEgress.set)


class Policy(Wrapper[BlockingPolicy]):
    """See `workstead.Policy`."""

    clear_gate = awaitable(BlockingPolicy.clear_gate)
    get = awaitable(BlockingPolicy.get)
    set = awaitable(BlockingPolicy.set)


class Secrets(Wrapper[BlockingSecrets]):
    """See `workstead.Secrets`. A value may be an async function."""

    grant = awaitable(BlockingSecrets.grant, takes_async=True)
    list = awaitable(BlockingSecrets.list)
    revoke = awaitable(BlockingSecrets.revoke)
