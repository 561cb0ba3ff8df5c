"""The stored rules and grants, as the proxy last read them."""

import threading
import time
from typing import Any, NamedTuple

from workstead._egress import limits
from workstead._egress.grants import Grants, Terms, held_for
from workstead._egress.network import RULES_SETTING, SECRETS_SETTING, Network
from workstead._egress.rules import Rules
from workstead._egress.upstream import Upstream


class Settings(NamedTuple):
    rules: Rules
    upstream: Upstream | None
    grants: Grants


class LiveSettings:
    """Gives the same object for as long as nothing has changed."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._lock = threading.Lock()
        self._stored: tuple[Any, Any] = (None, None)
        self._settings = Settings(Rules(), None, Grants([], {}))
        self._changes = -1
        self._read_at = 0.0

    def fresh(self) -> Settings:
        """For a new request."""
        with self._lock:
            changes, store = self._network.changes, self._network.store
            if (stored := (store.setting(RULES_SETTING), store.setting(SECRETS_SETTING))) != self._stored:
                rules, grants = stored[0] or {}, stored[1] or ()
                self._settings = Settings(
                    Rules(rules.get("allow", ()), rules.get("deny", ())),
                    Upstream(rules["upstream"], rules.get("login")) if rules.get("upstream") else None,
                    Grants([Terms(**terms) for terms in grants], held_for(store.database.path) if grants else {}),
                )
            self._stored, self._changes, self._read_at = stored, changes, time.monotonic()
            return self._settings

    def recent(self) -> Settings:
        """For an open connection, which asks before every piece."""
        if self._changes != self._network.changes or time.monotonic() - self._read_at > limits.RECHECK_SECONDS:
            return self.fresh()
        return self._settings
