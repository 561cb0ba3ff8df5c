"""A workspace as a server opens it: for one kind of caller, who is not trusted with the host."""

import time
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, NamedTuple

from workstead._egress.network import Network
from workstead._fs.ledger import Ledger
from workstead._git.api import Git
from workstead._git.artifacts.api import Artifacts
from workstead._git.callers import Application
from workstead._git.forms import Arguments
from workstead._git.proxied import ThroughProxy
from workstead._git.transport import Credentials
from workstead._home.layout import Layout
from workstead._home.names import Name
from workstead._policy.rules import UNLIMITED
from workstead._runtime.backend import Backend
from workstead._server.signing import ServedHere
from workstead._workspace import settings
from workstead._workspace.settings import Options
from workstead._workspace.workspace import Workspace

if TYPE_CHECKING:
    from workstead._server.service import Service


class Occupant(NamedTuple):
    """Callers who are alike in these share one open workspace. Others get their own, as other processes would."""

    actor: str
    backends: tuple[str, ...] | None  # the only ones that it has, so that `auto` and the tools keep to them too


class Hosted(Workspace):
    def __init__(self, service: "Service", occupant: Occupant, layout: Layout, name: Name, options: Options) -> None:
        self.service = service
        self.occupant = occupant
        super().__init__(layout, name, options)
        self.runtime._handles_kept = 0  # the server keeps them, within a bound for all workspaces
        self.runtime._admit = partial(service.runs.admit, name, occupant)
        self.runtime._mirror.tenancy.make_room = partial(service.containers.take, name.project)
        self.runtime._mirror.tenancy.is_served = True

    @cached_property
    def git(self) -> Git:
        return Git(_RemoteCaller(self._ledger, self._network))

    @cached_property
    def artifacts(self) -> Artifacts:
        return Artifacts(_RemoteCaller(self._ledger, self._network))

    def is_outdated(self) -> bool:
        """Whether anyone, in any process, has changed the settings that are read only on opening."""
        (authority := self._ledger.authority).refresh()
        return (authority.backends, authority.mounts) != (self._stored_backends, self._ledger.mount_settings)

    @property
    def has_runs(self) -> bool:
        return bool(self.runtime._active)

    @property
    def has_containers(self) -> bool:
        """A frozen kernel counts, since closing would lose its variables."""
        return bool(self.runtime._mirror.tenancy.tenants)

    def _outlet(self) -> ServedHere:
        return ServedHere(self.service.url)

    def _backends_for(self, options: Options) -> tuple[list[Backend], dict[str, str]]:
        self._stored_backends = self._ledger.store.setting("backends")
        is_default = self._stored_backends is None
        backends, absent = _installed(int(time.monotonic() // 10)) if is_default else super()._backends_for(options)
        if (allowed := self.occupant.backends) is not None:
            barred = {each.id: f"This token may not use {each.id}." for each in backends if each.id not in allowed}
            absent = absent | barred
            backends = [each for each in backends if each.id in allowed]
        if isolation := self.service.settings.isolation:
            backends = [_isolated(each, isolation) for each in backends]
        return backends, absent


@lru_cache(1)
def _installed(_period: int) -> tuple[list[Backend], dict[str, str]]:
    """Looking for them is a fifth of the cost of waking."""
    return settings.restore(None)


def _isolated(backend: Backend, isolation: str) -> Backend:
    [described] = settings.describe([backend])
    if "isolation" not in described["options"]:
        return backend
    return settings.restore([described | {"options": described["options"] | {"isolation": isolation}}])[0][0]


class _RemoteCaller(Application):
    """A local application's git goes wherever it says. This one's goes by the egress rules, as an agent's does."""

    def __init__(self, ledger: Ledger, network: Network) -> None:
        super().__init__(ledger)
        self._network = network

    def network(self, arguments: Arguments, auth: Credentials) -> ThroughProxy:
        largest = self._ledger.authority.rules.max_file
        passage = self._network.passage(None, self.notice)
        return ThroughProxy(passage.connect, None if largest == UNLIMITED else largest, auth)
