from workstead._audit.api import Audit as BlockingAudit
from workstead._egress.api import Egress as BlockingEgress
from workstead._egress.api import Secrets as BlockingSecrets
from workstead._workspace.policy import Policy as BlockingPolicy
from workstead.aio._bridge import Wrapper, awaitable, iterable, taking_async


class Audit(Wrapper[BlockingAudit]):
    """See `workstead.Audit`."""

    alerts = awaitable(BlockingAudit.alerts)
    follow = iterable(BlockingAudit.follow, waits=True)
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

    grant = awaitable(taking_async(BlockingSecrets.grant))
    list = awaitable(BlockingSecrets.list)
    revoke = awaitable(BlockingSecrets.revoke)
