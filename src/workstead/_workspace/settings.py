"""How a workspace was asked for. Its settings are stored, so that reopening it never weakens it."""

import inspect
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from workstead._audit.recorder import Sink
from workstead._errors import InvalidArgumentError
from workstead._fs.mounts.mount import Mount, checked
from workstead._home.layout import Layout
from workstead._home.names import is_valid_part
from workstead._home.pins import Described
from workstead._policy.gate import GateFunction
from workstead._runtime.backend import Backend
from workstead._workspace.pinning import pinned
from workstead.backends import Container, JavaScript, Kernel, Python, Shell

if TYPE_CHECKING:
    from workstead._home.publishing import Outlet

_KINDS: dict[str, type[Shell | Container | JavaScript | Python | Kernel]] = {
    "shell": Shell,
    "container": Container,
    "javascript": JavaScript,
    "python": Python,
    "kernel": Kernel,
}


class Options(NamedTuple):
    """None leaves a stored setting as it is."""

    backends: list[Backend] | None
    mounts: dict[bytes, Mount] | None
    actor: str | None
    ttl: float | None
    gate: GateFunction | None
    audit_sinks: tuple[Sink, ...]
    outlet: "Outlet | None" = None  # for `publish`. It is not stored

    @classmethod
    def checked(
        cls,
        backends: Sequence[Backend] | None,
        mounts: Mapping[Any, Any] | None,
        actor: str | None,
        ttl: float | None,
        gate: GateFunction | None,
        audit_sinks: Iterable[Sink],
    ) -> "Options":
        if gate is not None and not is_plain_function(gate):
            raise InvalidArgumentError("gate takes a plain function of one event. For an async one, use workstead.aio.")
        if not isinstance(audit_sinks, Iterable) or not all(map(is_plain_function, sinks := tuple(audit_sinks))):
            raise InvalidArgumentError("audit_sinks is a list of plain functions, even when there is only one.")
        if actor is not None and not (isinstance(actor, str) and actor.isprintable()):
            raise InvalidArgumentError(f"actor is a name in printable text, not {actor!r:.80}.")
        if ttl is not None and not (isinstance(ttl, int | float) and ttl >= 0):
            raise InvalidArgumentError(f"ttl is a number of seconds from 0, not {ttl!r}.")
        if backends is not None:
            if not isinstance(backends, Iterable):
                raise InvalidArgumentError("backends is a list, even when there is only one.")
            describe(backends := list(backends))
        return cls(backends, None if mounts is None else checked(mounts), actor, ttl, gate, sinks)

    def pinned(self, layout: Layout, before: Described) -> "Options":
        """With digests for images, in a workspace whose backends were `before`."""
        return self if self.backends is None else self._replace(backends=pinned(layout, self.backends, before))

    def stored(self) -> dict[str, Any]:
        """The settings that were given, mounts aside."""
        stored: dict[str, Any] = {} if self.backends is None else {"backends": describe(self.backends)}
        stored |= {} if self.gate is None else {"gated": True}
        return stored if self.ttl is None else stored | {"ttl": None if self.ttl == math.inf else self.ttl}


def is_plain_function(given: object) -> bool:
    return callable(given) and not inspect.iscoroutinefunction(given)


def describe(backends: Sequence[Backend]) -> list[dict[str, Any]]:
    """Check the backends a caller gave, and put their settings in a form that can be stored."""
    described: list[dict[str, Any]] = []
    for backend in backends:
        if type(backend) not in _KINDS.values() and (isinstance(backend, type) or not isinstance(backend, Backend)):
            raise InvalidArgumentError(
                f"{backend!r} is not a backend. Pass objects such as workstead.backends.Shell()."
            )
        if not isinstance(backend.id, str) or not is_valid_part(backend.id) or backend.id == "auto":
            raise InvalidArgumentError(f"{backend.id!r} cannot be a backend's id. Use letters, digits, '-' and '_'.")
        if any(other["id"] == backend.id for other in described):
            raise InvalidArgumentError(f"Two backends have the id {backend.id!r}. Give one of them another id=.")
        entry: dict[str, Any] = {"id": backend.id, "kind": "custom"}
        for kind, built_in in _KINDS.items():
            if isinstance(backend, built_in) and type(backend) is built_in:
                entry |= {"kind": kind, "options": backend._options()}
        if isinstance(backend, Container | Kernel) and backend.image is not None:
            entry["image"] = {"digest": backend.image, "name": backend._image_name}
        described.append(entry)
    return described


def restore(described: list[dict[str, Any]] | None) -> tuple[list[Backend], dict[str, str]]:
    """The backends that stored settings stand for, and why any others cannot be had. None means those installed."""
    backends: list[Backend] = []
    absent = {}
    if described is None:
        for built_in in _KINDS.values():
            backend = built_in()
            if problem := backend._not_installed():
                absent[backend.id] = problem
            else:
                backends.append(backend)
    for entry in described or []:
        if entry["kind"] in _KINDS:
            backends.append(_KINDS[entry["kind"]](id=entry["id"], **entry["options"]))
        else:
            absent[entry["id"]] = (
                f"The backend {entry['id']!r} is a Python object, which cannot be stored. "
                "Pass it again with workstead.open(..., backends=[...])."
            )
    return backends, absent
