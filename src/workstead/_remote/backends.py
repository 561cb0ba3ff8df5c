"""Backends as a server takes them, and as it describes them."""

from collections.abc import Mapping, Sequence
from typing import Any

from workstead._errors import InvalidArgumentError
from workstead._runtime.backend import Backend
from workstead._workspace import settings

_FUNCTIONS = "are functions of this process, which a server cannot call. Leave them out, or use workstead.open()"
_CANNOT_TRAVEL = {
    "commands": _FUNCTIONS,
    "host_modules": _FUNCTIONS,
    "functions": _FUNCTIONS,
    "toolchains": "are folders of this machine. Set them on the server, in a template",
}


def as_sent(backends: Sequence[Backend]) -> list[dict[str, Any]]:
    sent = []
    for backend, described in zip(backends, settings.describe(backends), strict=True):
        if described["kind"] == "custom":
            raise InvalidArgumentError(
                f"The backend {backend.id!r} is a Python object, which cannot be sent to a server. "
                "Use those of workstead.backends, or workstead.open()."
            )
        for option, why in _CANNOT_TRAVEL.items():
            if getattr(backend, option, None):
                raise InvalidArgumentError(f"The {option} of the backend {backend.id!r} {why}.")
        sent.append({"kind": described["kind"], "id": backend.id} | described["options"])
    return sent


def as_objects(described: Sequence[Mapping[str, Any]]) -> list[Backend]:
    """Kinds and options that only a newer server knows are left out."""
    backends: list[Backend] = []
    for each in described:
        if kind := settings._KINDS.get(each["kind"]):
            backends.append(kind(id=each["id"], **{name: each[name] for name in kind()._options() if name in each}))
    return backends
