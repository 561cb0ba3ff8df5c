"""Starting, changing and stopping a fleet. Each gives orders, and waits for the nodes to follow them."""

import time
from collections.abc import Callable, Collection, Sequence

import ray
from ray.exceptions import ActorDiedError, GetTimeoutError, RayError

from workstead._errors import InvalidArgumentError, NotFoundError, UnavailableError
from workstead._ray import actors, records
from workstead._ray.keeper import Keeper
from workstead._ray.plan import Plan
from workstead._ray.records import Order
from workstead._ray.server import SECONDS_TO_CLOSE
from workstead._ray.status import Status, statuses

_TICK_SECONDS = 0.25
_SHORTEST_ID = 4


def current_plan() -> Plan:
    if (plan := records.plan()) is None:
        raise NotFoundError("No fleet is up on this Ray cluster. Start one: workstead fleet up --bucket URL.")
    return plan


def up(plan: Plan | None, names: Sequence[str], timeout: float, say: Callable[[str], None]) -> list[Status]:
    """With no plan, it keeps the one in force. Named nodes come back from a drain, and it waits for them alone."""
    plan, named = plan or current_plan(), _named(names)
    orders = {node: records.order(node) for node in actors.nodes()}
    outdated = {node: order for node, order in orders.items() if order and not order.is_drained and order.plan != plan}
    # Those with a server go one at a time, so that the others keep answering and a wrong flag stops only one.
    running = [status for status in statuses(outdated) if status.url or status.state == "unresponsive"]
    if other := {outdated[status.id].plan.flags["bucket"] for status in running} - {plan.flags["bucket"]}:
        raise InvalidArgumentError(f"The fleet is serving {min(other)}. Stop it first: workstead fleet down.")
    for status in running:
        if not _is_drained(status.id):  # as it may have been while others restarted
            say(f"Restarting {status.name} with the new settings.")
            _restart(status.id, outdated[status.id].plan, plan, timeout)
    records.set_plan(plan)
    for node in actors.nodes():
        records.set_order(node, Order(plan, is_drained=node not in named and _is_drained(node)))
    _start_keeper(timeout)
    return _settled(named or None, ("serving", "failed", "drained"), timeout)


def drain(names: Sequence[str], timeout: float) -> list[Status]:
    plan = current_plan()
    return _drain(_named(names), plan, timeout)


def down(timeout: float) -> None:
    if (plan := records.plan()) is None:
        return
    if keeper := actors.find(actors.KEEPER):
        ray.kill(keeper)
    try:
        _drain(actors.nodes(), plan, timeout)
    finally:  # a node that has not finished is killed, and what it acknowledged is in the bucket
        for node in actors.nodes():
            if actor := actors.find(node):
                ray.kill(actor)
        records.forget_all()


def complaint(status: Status) -> str:
    if status.state == "failed":
        return f"{status.name} did not start: {status.reason}"
    return f"{status.name} is still {status.state}." + f" Its log is {status.log}." * bool(status.log)


def _start_keeper(timeout: float) -> None:
    """Without it no node gets a server, and each would only read as starting."""
    try:
        ray.get(actors.ensure(Keeper, actors.KEEPER, actors.head()).__ray_ready__.remote(), timeout=timeout)
    except ActorDiedError as error:
        raise UnavailableError(f"The head cannot keep the fleet. {actors.why_not_made(error)}") from None
    except GetTimeoutError:
        raise UnavailableError(f"The head's actor gave no answer in {timeout:g} seconds. See `ray status`.") from None
    except RayError:
        pass  # it was made, and Ray is restarting it


def _restart(node: str, old: Plan, new: Plan, timeout: float) -> None:
    records.set_order(node, Order(new))
    for status in _settled([node], ("serving", "failed", "drained"), old.setting("drain") + timeout):
        if status.state != "serving" and not _is_drained(node):
            records.set_order(node, Order(old))
            raise UnavailableError(f"{complaint(status)} It is going back to its earlier settings.")


def _is_drained(node: str) -> bool:
    return bool((order := records.order(node)) and order.is_drained)


def _drain(nodes: Collection[str], plan: Plan, timeout: float) -> list[Status]:
    for node in nodes:
        records.set_order(node, Order(plan, is_drained=True))
    return _settled(nodes, ("drained",), plan.setting("drain") + max(timeout, SECONDS_TO_CLOSE))


def _settled(nodes: Collection[str] | None, states: Collection[str], seconds: float) -> list[Status]:
    """Once all are in one of those states, or when the time is up."""
    give_up = time.monotonic() + seconds
    while True:
        found = statuses(nodes)
        if all(status.state in states for status in found) or time.monotonic() > give_up:
            return found
        time.sleep(_TICK_SECONDS)


def _named(names: Sequence[str]) -> list[str]:
    nodes, found = actors.nodes(), []
    for name in names:
        is_id = len(name) >= _SHORTEST_ID
        matches = [node for node, address in nodes.items() if name == address or (is_id and node.startswith(name))]
        if not matches:
            raise NotFoundError(f"There is no node {name}. Give an id or an address from `workstead fleet status`.")
        if len(matches) > 1:
            ids = ", ".join(node[:8] for node in matches)
            raise InvalidArgumentError(f"{name} is more than one node. Give one of their ids: {ids}.")
        found += matches
    return found
