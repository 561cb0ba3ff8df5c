"""Steps, and the ways back to them."""

from workstead._history.history import History, Snapshot
from workstead._history.step import Step

__all__ = ["History", "Snapshot", "Step"]
