"""What the last walks of a whole tree read, so that the next one asks the database only for what has changed since.

It belongs to the process and not to a workspace, so that any number of idle ones cost no more memory than two.
"""

import weakref
from collections import deque
from typing import NamedTuple

from workstead._store.database import Database
from workstead._store.node import Node
from workstead._store.touched import touched_between

_MOST_NODES = 200_000


class Walked(NamedTuple):
    database: "weakref.ref[Database]"
    revision: int
    step: list[object]  # its id, since a transaction that is rolled back frees its number for another
    nodes: dict[int, Node]
    listings: dict[int, dict[bytes, int]]


_recent: deque[Walked] = deque(maxlen=2)


def resume(database: Database, revision: int) -> Walked:
    """What is known of `revision`. The caller adds to it what it reads."""
    walked = Walked(weakref.ref(database), revision, _step_at(database, revision), {}, {})
    last = next((other for other in reversed(_recent.copy()) if other.database() is database), None)
    # gc removes a step's record along with the rows that would show what has changed since it.
    if last and walked.step and len(last.nodes) < _MOST_NODES and last.step == _step_at(database, last.revision) != []:
        walked.listings.update(last.listings)
        walked.nodes.update(last.nodes)
        entries, inodes = touched_between(database, *sorted((last.revision, revision)))
        for parent, _ in entries:
            walked.listings.pop(parent, None)
        for ino in inodes:
            walked.nodes.pop(ino, None)
    _recent.append(walked)
    return walked


def _step_at(database: Database, revision: int) -> list[object]:
    return database.query("SELECT id FROM steps WHERE revision = ?", (revision,))
