"""Secrets: their terms, which are stored, and their values, which are only in this process's memory."""

import re
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from workstead._egress.hosts import DEFAULT_PORTS, Target, Url
from workstead._egress.refusal import RefusalError
from workstead._egress.rules import Rule

Value = str | Callable[[], str]
PLACEHOLDER_PREFIX = "workstead-secret-"
PLACEHOLDER = re.compile(PLACEHOLDER_PREFIX.encode() + rb"[0-9a-f]{24}")

_LONGEST_VALUE = 16 << 10
_VALUES_REMEMBERED = 16  # of each secret, since a server may repeat one that it was sent earlier
_REVOKED_SECONDS = 86400  # how long a revoked secret's hosts are still watched


class Site(NamedTuple):
    """Where a secret may go."""

    scheme: str
    rule: Rule

    @classmethod
    def parse(cls, text: str) -> "Site":
        """Raises `ValueError`."""
        scheme, is_url, rest = text.partition("://")
        scheme, rest = (scheme.lower(), rest.removesuffix("/")) if is_url else ("https", text)
        if scheme not in DEFAULT_PORTS:
            raise ValueError("its scheme must be https or http")
        if "/" in rest:
            raise ValueError("a secret is granted to a whole host, with no path, and not to a range")
        if (rule := Rule.parse(rest)).hosts == "*":
            raise ValueError("a secret that may go anywhere can be sent to whoever wants to read it")
        return cls(scheme, rule._replace(port=rule.port or (DEFAULT_PORTS[scheme] if is_url else None)))

    def covers(self, url: Url) -> bool:
        return self.scheme == url.scheme and self.rule.covers(url.target)


class Terms(NamedTuple):
    name: str
    placeholder: str  # random, so it also tells this workspace from a later one of the same name
    hosts: Sequence[str]
    expires: float | None
    revoked: float | None  # when

    @property
    def sites(self) -> list[Site]:
        return [Site.parse(host) for host in self.hosts]

    @property
    def expired(self) -> bool:
        return self.expires is not None and time.time() >= self.expires

    @property
    def forgotten(self) -> bool:
        return self.revoked is not None and time.time() >= self.revoked + _REVOKED_SECONDS


class Held:
    """What this process was given for one placeholder."""

    def __init__(self, terms: Terms) -> None:
        self.terms = terms  # another process may store wider ones, but those are for the value that it holds
        self.value: Value | None = None
        self._known: deque[bytes] = deque(maxlen=_VALUES_REMEMBERED)
        self._lock = threading.Lock()

    def replace(self, terms: Terms, value: Value | None) -> None:
        with self._lock:
            self.terms, self.value = terms, value
        if isinstance(value, str):
            self.remember(value.encode())

    def current(self) -> tuple[Terms, Value | None]:
        with self._lock:
            return self.terms, self.value

    def remember(self, value: bytes) -> None:
        with self._lock:
            if value in self._known:
                self._known.remove(value)
            self._known.append(value)

    def known(self) -> list[bytes]:
        with self._lock:
            return list(self._known)


_held: dict[Path, dict[str, Held]] = {}


def held_for(database: Path) -> dict[str, Held]:
    """By placeholder. A copy of a workspace has the same placeholders, but lies elsewhere."""
    return _held.setdefault(database, {})


def forget_values(folder: Path) -> None:
    """Those of the workspace that was in `folder`."""
    for database in [each for each in list(_held) if each.parent == folder]:
        _held.pop(database, None)


def problem_with(value: object) -> str | None:
    if not isinstance(value, str) or not value:
        return "is not a string of one character or more"
    if not value.isprintable() or value != value.strip():
        return "has a line break or a control character in it, or space around it"
    return "is longer than 16 KiB" if len(value.encode()) > _LONGEST_VALUE else None


class Grants:
    """A workspace's secrets, as they were stored at one moment."""

    def __init__(self, stored: Sequence[Terms], held: dict[str, Held]) -> None:
        self._held = held
        self._terms = {terms.placeholder: terms for terms in stored}
        self._sites = [(site, terms) for terms in stored for site in terms.sites]

    def watches(self, target: Target) -> bool:
        """Whether the proxy must read what is said to it."""
        return any(site.rule.covers(target) and not terms.forgotten for site, terms in self._sites)

    def may_echo(self, target: Target) -> bool:
        return any(site.rule.has_host(target.host) and not terms.forgotten for site, terms in self._sites)

    def known_values(self) -> dict[bytes, bytes]:
        """Each with its placeholder."""
        return {value: key.encode() for key in self._terms if (kept := self._held.get(key)) for value in kept.known()}

    def name_of(self, placeholder: str) -> str:
        return self._terms[placeholder].name if placeholder in self._terms else "a secret"

    def value_for(self, placeholder: str, url: Url) -> bytes | None:
        """None if it is not granted to `url`. Raises `RefusalError` if it stands for nothing any more."""
        if (stored := self._terms.get(placeholder)) is None:
            raise RefusalError("it carries a placeholder that was revoked, or is another workspace's")
        kept = self._held.get(placeholder) or Held(stored)
        own, value = kept.current()
        again = f"Grant it again with ws.secrets.grant({stored.name!r}, ...)."
        if stored.revoked:
            raise RefusalError(f"the secret {stored.name} was revoked", again)
        if stored.expired or own.expired:
            raise RefusalError(f"the secret {stored.name} has expired", again)
        if value is None:
            raise RefusalError(
                f"the secret {stored.name} has no value here: it was granted before a restart, or by another process",
                again,
            )
        if not all(any(site.covers(url) for site in terms.sites) for terms in (stored, own)):
            return None
        found = (value if isinstance(value, str) else _fresh(stored.name, value)).encode()
        kept.remember(found)
        return found


def _fresh(name: str, function: Callable[[], str]) -> str:
    try:
        value = function()
        if (problem := problem_with(value)) is None:
            return value
        problem = f"returned a value that {problem}"
    except Exception as error:
        problem = f"raised {type(error).__name__}"  # its text may hold a credential
    import logging

    logging.getLogger("workstead").error("The function for the secret %s %s.", name, problem)
    raise RefusalError(f"the secret {name} could not be fetched", "The log `workstead` says how its function failed.")
