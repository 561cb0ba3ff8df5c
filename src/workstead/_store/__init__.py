"""A workspace's SQLite database. Nothing outside this package knows SQL; docs/format.md is its specification."""

from workstead._store.chunks import CHUNK_SIZE, Chunks
from workstead._store.content import Content
from workstead._store.diff import Delta, combined, paths_of
from workstead._store.node import Node, alike, storable_time
from workstead._store.replay import replay
from workstead._store.stage import Stage
from workstead._store.steps import StepRecord
from workstead._store.store import StaleError, Store
from workstead._store.tree import Reader, Tree

__all__ = [
    "CHUNK_SIZE",
    "Chunks",
    "Content",
    "Delta",
    "Node",
    "Reader",
    "Stage",
    "StaleError",
    "StepRecord",
    "Store",
    "Tree",
    "alike",
    "combined",
    "paths_of",
    "replay",
    "storable_time",
]
