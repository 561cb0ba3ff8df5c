"""A record of something that no workspace took part in, so that there is no outbox to pass it through."""

import os
import time

from workstead._audit.appender import Appender, locked
from workstead._audit.events import encoded
from workstead._audit.log import Log


def record_directly(log: Log, actor: str, op: str, target: str, outcome: str, detail: str) -> None:
    """Durable when this returns."""
    with locked(log) as head:
        [event] = encoded(time.time(), actor, None, None, op, outcome, detail, [target])
        appender = Appender(log, head, None)
        appender.append([(f"{os.urandom(6).hex()}.0", event, 1)])
        appender.sync()
        appender.move_head()
