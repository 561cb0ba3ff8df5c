"""The actor on each Ray node. It runs one server as ordered, and dies with it so that Ray restarts both."""

import os
import threading
import time
import traceback
from contextlib import suppress
from dataclasses import replace
from typing import Any

import ray
from ray.exceptions import RayError

from workstead._ray import records
from workstead._ray.records import Order, Trouble
from workstead._ray.server import Server

_TICK_SECONDS = 0.5
_LONGEST_PAUSE = 30


class Node:
    def __init__(self, node: str, address: str) -> None:
        self._node, self._address = node, address
        self._order = records.order(node)
        self._followed: str | None = None  # the order that the state is the outcome of
        self._state: str | None = "starting"  # None while it is for the server to say
        self._server: Server | None = None
        self._trouble = records.trouble(node)
        if ray.get_runtime_context().was_current_actor_reconstructed:
            self._note(replace(self._trouble, restarts=self._trouble.restarts + 1))
        threading.Thread(target=self._live, name="server", daemon=True).start()

    def report(self) -> dict[str, Any]:
        followed, state, server = self._followed, self._state, self._server
        found: dict[str, Any] = {"order": followed, "state": state or "starting"}
        if server:
            seen, workspaces = server.look()
            found |= {"url": server.url, "workspaces": workspaces, "pid": server.process.pid, "log": str(server.log)}
            found["state"] = state or seen
        return found

    def _live(self) -> None:
        try:
            self._pause_after_failure()
            while self._follow_order():
                time.sleep(_TICK_SECONDS)
        except Exception as error:  # such as a home that cannot be made
            traceback.print_exc()
            self._note_failure(f"{type(error).__name__}: {error}")
        finally:
            os._exit(1)  # Ray does not restart an actor that leaves by `exit_actor`

    def _pause_after_failure(self) -> None:
        """A new order ends the pause, since it may be the remedy."""
        until = time.monotonic() + min(2**self._trouble.failures, _LONGEST_PAUSE)
        while (order := self._newest_order()) and order.id == self._trouble.failed_order and time.monotonic() < until:
            time.sleep(_TICK_SECONDS)

    def _follow_order(self) -> bool:
        """False once the server has died."""
        order = self._newest_order()
        if order is None or order.is_drained:
            self._state, self._followed = "drained", order.id if order else None
            return True
        plan, server = order.plan, Server(order.plan, self._address)
        self._server, self._state = server, None
        while order and not order.is_drained and order.plan == plan:
            self._followed = order.id
            server.tend()
            if server.url and self._trouble.failures:
                self._note(replace(self._trouble, failed_order=None, failures=0))
            if server.process.poll() is not None:
                if server.url:
                    self._note(replace(self._trouble, reason=server.why_it_ended()))
                else:
                    self._note_failure(server.why_it_ended())
                return False
            time.sleep(_TICK_SECONDS)
            order = self._newest_order()
        self._state = "draining"
        server.stop()
        self._server = None
        return True

    def _newest_order(self) -> Order | None:
        with suppress(RayError):  # a server needs only the bucket, so it goes on while the head is out of reach
            self._order = records.order(self._node)
        return self._order

    def _note_failure(self, reason: str) -> None:
        order = self._order.id if self._order else None
        failures = self._trouble.failures + 1 if order == self._trouble.failed_order else 1
        self._note(replace(self._trouble, reason=reason, failed_order=order, failures=failures))

    def _note(self, trouble: Trouble) -> None:
        self._trouble = trouble
        with suppress(RayError):
            records.set_trouble(self._node, trouble)
