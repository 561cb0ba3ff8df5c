"""How a stage becomes rows."""

from workstead._store.schema import LIVE
from workstead._store.stage import Stage
from workstead._store.tree import Tree


def write(stage: Stage, revision: int) -> None:
    """End the rows that `stage` replaces and add its own, inside the caller's transaction."""
    own, *bases = stage.base.layers
    below = Tree(bases, 0)
    stage.chunks.flush()

    own.execute_many(
        f"UPDATE inodes SET died = {revision} WHERE ino = ? AND died = {LIVE}",
        [(ino,) for ino in stage.nodes if ino not in stage.created],
    )
    # A removal needs a row of its own only where a layer below would show through.
    own.insert_many(
        "INSERT OR FAIL INTO inodes",  # the transaction is rolled back, so no statement needs a journal of its own
        f"(?, {revision}, {LIVE}, ?, ?, ?, ?, ?)",
        [
            node if node.links else node._replace(size=0, content=b"")
            for node in stage.nodes.values()
            if node.links or (bases and below.node(node.ino))
        ],
    )

    entries = [(parent, name, ino) for parent, names in stage.entries.items() for name, ino in names.items()]
    own.execute_many(
        f"UPDATE entries SET died = {revision} WHERE parent = ? AND name = ? AND died = {LIVE}",
        [(parent, name) for parent, name, _ in entries if parent not in stage.created],
    )
    own.insert_many(
        "INSERT OR FAIL INTO entries",
        f"(?, ?, {revision}, {LIVE}, ?)",
        [entry for entry in entries if entry[2] is not None or (bases and below.ino_at(entry[0], entry[1]))],
    )
