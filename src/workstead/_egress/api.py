"""`ws.egress` and `ws.secrets`."""

import inspect
import json
import math
import os
import re
import time
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from types import EllipsisType
from typing import Any, Literal

from workstead._egress import grants
from workstead._egress.environment import NETWORK_ENVIRONMENT
from workstead._egress.grants import Held, Site, Terms
from workstead._egress.network import RULES_SETTING, SECRETS_SETTING, Network
from workstead._egress.rules import Rule
from workstead._egress.upstream import Upstream
from workstead._errors import InvalidArgumentError, NotFoundError

_MOST_RULES = 10_000
_MOST_SECRETS = 200
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,127}")
_CHANGES_COMMANDS = re.compile(
    r"_|CDPATH|ENV|E?UID|EXECIGNORE|GLOBIGNORE|GROUPS|HOME|HOSTNAME|IFS|LANG|LANGUAGE|LINENO|LOGNAME|(OLD)?PWD|OPT(ARG|IND)"
    r"|PATH|POSIXLY_CORRECT|PPID|PS[0-4]|S?RANDOM|SECONDS|SHELL|SHELLOPTS|SHLVL|TERM|TMOUT|TMPDIR|TZ|USER"
    r"|(BASH|LD_|LC_|XDG_|PYTHON[A-Z]|GIT_CONFIG).*|GIT_(DIR|WORK_TREE|INDEX_FILE|EXEC_PATH)"
    r"|NODE_(PATH|EXTRA_CA_CERTS)|SSL_CERT_DIR|all_proxy|ALL_PROXY|npm_config_cache"
)


@dataclass(frozen=True)
class EgressRules:
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    upstream: str | None = None  # without its credentials


@dataclass(frozen=True)
class Secret:
    """A grant, without its value. It is `lost` if it was made before a restart, or by another process."""

    name: str
    hosts: tuple[str, ...]
    expires: float | None  # as `time.time()` counts
    state: Literal["active", "expired", "lost"]


class Egress:
    """Where the workspace's runs may connect: nowhere, until something is allowed.

    ws.egress.set(allow=["example.com", "*.example.com:443"], deny=["admin.example.com"])
    """

    def __init__(self, network: Network) -> None:
        self._network = network

    def get(self) -> EgressRules:
        return _rules_in(self._network.store.setting(RULES_SETTING) or {})

    def set(
        self,
        *,
        allow: Iterable[str] | None = None,
        deny: Iterable[str] | None = None,
        upstream: str | EllipsisType | None = ...,
    ) -> None:
        """Replace the fields given. It applies at once, and cuts the connections that are no longer allowed.

        Args:
            allow, deny: each a host, `*.host`, address or CIDR range, with or without `:port`. `*` is all of the
                public internet. Deny wins.
            upstream: a proxy to go through, as in `http://proxy.example.com:3128`, or None for none. Credentials
                in it are not stored, so each process must set them.
        """
        changed: dict[str, Any] = {
            field: _checked(field, rules, Rule.parse)
            for field, rules in (("allow", allow), ("deny", deny))
            if rules is not None
        }
        if upstream is not ...:
            changed["upstream"], changed["login"] = (None, None) if upstream is None else _checked_upstream(upstream)
        if not changed:
            return
        network = self._network
        with network.store.exclusive():
            stored = (network.store.setting(RULES_SETTING) or {}) | changed
            network.store.set_setting(RULES_SETTING, stored)
        network.changes += 1
        given = {field: value for field, value in asdict(_rules_in(stored)).items() if field in changed}
        network.recorder.record("egress", ", ".join(given), detail=json.dumps(given, ensure_ascii=False))


class Secrets:
    """Credentials that a run can use and cannot read.

    ws.secrets.grant("API_KEY", key, hosts=["api.example.com"], ttl=3600)
    ws.run('curl -H "Authorization: Bearer $API_KEY" https://api.example.com/')
    """

    def __init__(self, network: Network) -> None:
        self._network = network

    @property
    def _held(self) -> dict[str, Held]:
        """Only on use, since the process then keeps it for good."""
        return grants.held_for(self._network.store.database.path)

    def grant(
        self, name: str, value: str | Callable[[], str], *, hosts: Iterable[str], ttl: float | None = None
    ) -> None:
        """Give runs a placeholder in the variable `name`, which the proxy replaces on the way to `hosts`.

        This does not allow the hosts: `ws.egress` does. The value is kept only in this process's memory.

        Args:
            value: a string, or a function that is called for each request that needs one.
            hosts: each a host or `*.host`, with or without `:port`. HTTPS only, unless written `http://host`.
            ttl: seconds until it expires. By default, never.
        """
        _check_name(name)
        if not callable(value) and (problem := grants.problem_with(value)):
            raise InvalidArgumentError(f"The value of {name} {problem}. Give the credential alone, or a function.")
        if inspect.iscoroutinefunction(value):
            raise InvalidArgumentError(f"The value of {name} is an async function, which only workstead.aio can call.")
        if not (sites := _checked("hosts", hosts, Site.parse)):
            raise InvalidArgumentError(f"Name the hosts that {name} may be sent to, as in hosts=['api.example.com'].")
        if ttl is not None and (isinstance(ttl, bool) or not isinstance(ttl, int | float) or not ttl > 0):
            raise InvalidArgumentError("ttl is a positive number of seconds, or None.")
        expires = None if ttl is None or ttl == math.inf else time.time() + ttl
        with self._network.store.exclusive():
            earlier, others = self._split(name)
            if sum(not terms.revoked for terms in others) >= _MOST_SECRETS:
                raise InvalidArgumentError(f"A workspace has at most {_MOST_SECRETS} secrets. Revoke one first.")
            # The same placeholder, so that processes already running get the new value.
            placeholder = earlier.placeholder if earlier else grants.PLACEHOLDER_PREFIX + os.urandom(12).hex()
            terms = Terms(name, placeholder, sites, expires, None)
            self._save([*others, terms])
        self._held.setdefault(placeholder, Held(terms)).replace(terms, value)
        self._network.changes += 1
        self._network.recorder.record("grant", name, detail=json.dumps({"hosts": sites, "expires": expires}))

    def revoke(self, name: str) -> None:
        """From now on its placeholder is refused, in every process."""
        with self._network.store.exclusive():
            terms, others = self._split(name)
            if terms is None:
                raise NotFoundError("No secret has that name. ws.secrets.list() shows those there are.")
            self._save([*others, terms._replace(revoked=time.time())])
        if kept := self._held.get(terms.placeholder):
            kept.replace(terms, None)
        self._network.changes += 1
        self._network.recorder.record("revoke", name)

    def _stored(self) -> list[Terms]:
        return [Terms(**terms) for terms in self._network.store.setting(SECRETS_SETTING) or ()]

    def _split(self, name: str) -> tuple[Terms | None, list[Terms]]:
        stored = self._stored()
        found = next((terms for terms in stored if terms.name == name and not terms.revoked), None)
        return found, [terms for terms in stored if terms is not found]

    def _save(self, stored: list[Terms]) -> None:
        revoked = [terms for terms in stored if terms.revoked and not terms.forgotten][-_MOST_SECRETS:]
        kept = [*revoked, *(terms for terms in stored if not terms.revoked)]
        self._network.store.set_setting(SECRETS_SETTING, [terms._asdict() for terms in kept])
        for placeholder in {terms.placeholder for terms in stored} - {terms.placeholder for terms in kept}:
            self._held.pop(placeholder, None)

    def list(self) -> list[Secret]:
        """The grants that have not been revoked, by name."""
        granted = sorted((terms for terms in self._stored() if not terms.revoked), key=lambda terms: terms.name)
        return [_described(terms, self._held.get(terms.placeholder)) for terms in granted]


def _rules_in(stored: dict[str, Any]) -> EgressRules:
    return EgressRules(tuple(stored.get("allow", ())), tuple(stored.get("deny", ())), stored.get("upstream"))


def _described(terms: Terms, kept: Held | None) -> Secret:
    expired = terms.expired or (kept is not None and kept.terms.expired)
    return Secret(terms.name, tuple(terms.hosts), terms.expires, "expired" if expired else "active" if kept else "lost")


def _checked(field: str, texts: Iterable[str], parse: Callable[[str], object]) -> list[str]:
    if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
        raise InvalidArgumentError(f"{field} is a list, even of one, as in {field}=['example.com'].")
    checked: list[str] = []
    for text in texts:
        if len(checked) == _MOST_RULES:
            raise InvalidArgumentError(f"{field} takes at most {_MOST_RULES:,} entries. Use wildcards or ranges.")
        if not isinstance(text, str):
            raise InvalidArgumentError(f"{field} holds strings, not {type(text).__name__}.")
        if "@" in text:  # not quoted, since it may hold a password
            raise InvalidArgumentError(f"Entry {len(checked) + 1} of {field} has credentials. Give the host alone.")
        try:
            parse(text)
        except ValueError as error:
            raise InvalidArgumentError(f"{text!r:.200} cannot be in {field}: {error}.") from None
        checked.append(text)
    return checked


def _checked_upstream(url: str) -> Upstream:
    try:
        return Upstream.parse(url if isinstance(url, str) else "")
    except ValueError as error:
        problem = "it is not valid Unicode" if isinstance(error, UnicodeError) else str(error)
    raise InvalidArgumentError(f"upstream is a URL such as http://proxy.example.com:3128, but {problem}.")


def _check_name(name: str) -> None:
    if not isinstance(name, str) or not _VARIABLE.fullmatch(name):  # not quoted: it may be the value, out of place
        raise InvalidArgumentError("A secret's name is a variable's, such as API_KEY: letters, digits and underscores.")
    if _CHANGES_COMMANDS.fullmatch(name) or name in NETWORK_ENVIRONMENT:
        raise InvalidArgumentError(f"The variable {name} changes how commands run. Give the secret another name.")
