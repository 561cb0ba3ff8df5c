"""Make a workspace's database."""

from typing import Any

from workstead._fs.paths import DURABLE_TREES
from workstead._home.layout import Layout
from workstead._home.names import Name
from workstead._home.pins import pinning
from workstead._store import Store


def create_workspace(layout: Layout, name: Name, stored: dict[str, Any]) -> bool:
    """False if someone else made it first."""
    with pinning(layout, name, stored.get("backends")):
        return layout.create(name, lambda path: Store.create(path, str(name), DURABLE_TREES, stored))
