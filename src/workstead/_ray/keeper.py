"""The actor on the head that gives each Ray node its actor. Ray has no way to ask for one on every node."""

import threading
import time
import traceback
from dataclasses import replace
from typing import Any

import ray
from ray.exceptions import ActorDiedError, GetTimeoutError, RayError

from workstead._ray import actors, records
from workstead._ray.node import Node

_TICK_SECONDS = 0.5
_SECONDS_TO_RETRY = 30


class Keeper:
    def __init__(self) -> None:
        self._known: set[str] = set()
        self._starting: dict[str, Any] = {}  # each new actor's first answer
        self._failed: dict[str, tuple[str, float]] = {}  # under which order, and when
        threading.Thread(target=self._keep, name="keeper", daemon=True).start()

    def _keep(self) -> None:
        while True:
            try:
                self._look()
            except Exception:  # such as a node that left meanwhile
                traceback.print_exc()
            time.sleep(_TICK_SECONDS)

    def _look(self) -> None:
        nodes = actors.nodes()
        for node in self._known - nodes.keys():
            records.forget(node)
            self._starting.pop(node, None)
            self._failed.pop(node, None)
        self._known = set(nodes)
        present = set(ray.util.list_named_actors())
        for node, address in nodes.items():
            if node in self._starting:
                self._see_if_started(node)
            elif node not in present:
                self._start(node, address)

    def _start(self, node: str, address: str) -> None:
        if (plan := records.plan()) is None:
            return
        records.set_order(node, records.Order(plan), overwrite=False)
        failed_order, when = self._failed.get(node, (None, 0.0))
        if (order := records.order(node)) and (order.id != failed_order or time.monotonic() > when + _SECONDS_TO_RETRY):
            self._starting[node] = actors.ensure(Node, node, node, node, address).report.remote()

    def _see_if_started(self, node: str) -> None:
        """Ray gives up on an actor that cannot be made, and such an actor cannot say why itself."""
        try:
            ray.get(self._starting[node], timeout=0)
        except GetTimeoutError:
            return
        except ActorDiedError as error:
            if order := records.order(node):
                reason = actors.why_not_made(error)
                trouble = replace(records.trouble(node), reason=reason, failed_order=order.id, failures=1)
                records.set_trouble(node, trouble)
                self._failed[node] = order.id, time.monotonic()
        except RayError:
            pass  # it was made, and Ray is restarting it
        del self._starting[node]
