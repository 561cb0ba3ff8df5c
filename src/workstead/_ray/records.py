"""What must outlast an actor's restart, in the key-value store of Ray's head."""

import json
import secrets
from dataclasses import asdict, dataclass, field
from typing import Any

from ray.experimental import internal_kv

from workstead._ray.plan import Plan

NAMESPACE = "workstead"


@dataclass(frozen=True)
class Order:
    """What one node is to do. Each has a new id, so that news of an earlier one is not taken for its outcome."""

    plan: Plan
    is_drained: bool = False
    id: str = field(default_factory=lambda: secrets.token_hex(8))


@dataclass(frozen=True)
class Trouble:
    """What has gone wrong on one node."""

    restarts: int = 0
    reason: str | None = None  # why its server last ended
    failed_order: str | None = None  # the one under which it cannot start
    failures: int = 0  # in a row


def plan() -> Plan | None:
    """For nodes that join. There is none unless the fleet is up."""
    return Plan(**found) if (found := _get("plan")) else None


def set_plan(value: Plan) -> None:
    _put("plan", value)


def order(node: str) -> Order | None:
    return Order(**found | {"plan": Plan(**found["plan"])}) if (found := _get(f"nodes/{node}/order")) else None


def set_order(node: str, value: Order, *, overwrite: bool = True) -> Order:
    _put(f"nodes/{node}/order", value, overwrite)
    return value


def trouble(node: str) -> Trouble:
    return Trouble(**_get(f"nodes/{node}/trouble") or {})


def set_trouble(node: str, value: Trouble) -> None:
    _put(f"nodes/{node}/trouble", value)


def forget(node: str) -> None:
    internal_kv._internal_kv_del(f"nodes/{node}/", del_by_prefix=True, namespace=NAMESPACE)


def forget_all() -> None:
    internal_kv._internal_kv_del("nodes/", del_by_prefix=True, namespace=NAMESPACE)
    internal_kv._internal_kv_del("plan", namespace=NAMESPACE)


def _get(key: str) -> Any:
    return json.loads(internal_kv._internal_kv_get(key, namespace=NAMESPACE) or "null")


def _put(key: str, value: Plan | Order | Trouble, overwrite: bool = True) -> None:
    internal_kv._internal_kv_put(key, json.dumps(asdict(value)), overwrite, namespace=NAMESPACE)
