"""The fleet's actors and the Ray nodes that they belong on."""

from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from workstead._ray.records import NAMESPACE

KEEPER = "keeper"  # a node's actor is named by the node's id


def nodes() -> dict[str, str]:
    """The address of each live node, by id. By Ray's custom, one that offers no CPUs wants no work."""
    found = [node for node in _alive() if node["Resources"].get("CPU")]
    found.sort(key=lambda node: (node["NodeManagerAddress"], node["NodeID"]))
    return {node["NodeID"]: node["NodeManagerAddress"] for node in found}


def head() -> str:
    return str(next(node["NodeID"] for node in _alive() if "node:__internal_head__" in node["Resources"]))


def ensure(kind: type, name: str, node: str, *arguments: object) -> Any:
    """The actor of that name, made if it is missing. Ray restarts it for as long as `node` lives."""
    options = {"name": name, "namespace": NAMESPACE, "get_if_exists": True, "lifetime": "detached"}
    where = NodeAffinitySchedulingStrategy(node, soft=False)
    actor: Any = ray.remote(kind)
    return actor.options(**options, num_cpus=0, max_restarts=-1, scheduling_strategy=where).remote(*arguments)


def find(name: str) -> Any | None:
    try:
        return ray.get_actor(name, NAMESPACE)
    except ValueError:
        return None


def why_not_made(error: Exception) -> str:
    cause = str(error).strip().splitlines()[-1]
    return f"Ray could not start its actor ({cause}). Is the same Workstead installed there?"


def _alive() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
