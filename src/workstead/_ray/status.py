"""How each node is doing."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import RayError

from workstead._ray import actors, records

_SECONDS_TO_ANSWER = 8


@dataclass(frozen=True)
class Status:
    id: str  # Ray's, of the node
    address: str
    state: str
    restarts: int
    reason: str | None  # why its server last ended
    url: str | None = None
    workspaces: int | None = None
    pid: int | None = None
    log: str | None = None

    @property
    def name(self) -> str:
        return f"{self.id[:8]} ({self.address})"


def statuses(only: Collection[str] | None = None) -> list[Status]:
    nodes = {node: address for node, address in actors.nodes().items() if only is None or node in only}
    asked = {node: actor.report.remote() for node in nodes if (actor := actors.find(node))}
    if asked:
        ray.wait(list(asked.values()), num_returns=len(asked), timeout=_SECONDS_TO_ANSWER)
    return [_status(node, address, asked.get(node)) for node, address in nodes.items()]


def _status(node: str, address: str, answer: Any) -> Status:
    report: dict[str, Any] = {"state": "starting" if answer is None else "unresponsive"}
    if answer is not None:
        with suppress(RayError):
            report = dict(ray.get(answer, timeout=0))
    order, trouble, followed = records.order(node), records.trouble(node), report.pop("order", None)
    if order and order.is_drained and answer is None:
        report["state"] = "drained"
    elif order and order.id == trouble.failed_order:
        report["state"] = "failed"
    elif order and followed != order.id and report["state"] != "unresponsive":
        report["state"] = "draining" if order.is_drained else "starting"
    return Status(node, address, restarts=trouble.restarts, reason=trouble.reason, **report)
