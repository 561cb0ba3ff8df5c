"""How a stage becomes rows."""

from workstead._store.schema import LIVE
from workstead._store.stage import Stage
from workstead._store.tree import Tree


def write(stage: Stage, revision: int) -> None:
    """End the rows that `stage` replaces and add its own, inside the caller's transaction.

    The revision is bound and not spelt out, or each step would compile its statements anew.
    """
    own, *bases = stage.base.layers
    below = Tree(bases, 0)
    stage.chunks.flush()

    own.execute_many(
        f"UPDATE inodes SET died = ? WHERE ino = ? AND died = {LIVE}",
        [(revision, ino) for ino in stage.nodes if ino not in stage.created],
    )
    # A removal needs a row of its own only where a layer below would show through.
    own.insert_many(
        # The transaction is rolled back, so no statement needs a journal of its own.
        "INSERT OR FAIL INTO inodes (born, died, ino, mode, size, mtime_ns, links, content)",
        f"(?, {LIVE}, ?, ?, ?, ?, ?, ?)",
        [
            (revision, *(node if node.links else node._replace(size=0, content=b"")))
            for node in stage.nodes.values()
            if node.links or (bases and below.node(node.ino))
        ],
    )

    entries = [(revision, parent, *entry) for parent, names in stage.entries.items() for entry in names.items()]
    own.execute_many(
        f"UPDATE entries SET died = ? WHERE parent = ? AND name = ? AND died = {LIVE}",
        [entry[:3] for entry in entries if entry[1] not in stage.created],
    )
    own.insert_many(
        "INSERT OR FAIL INTO entries (born, died, parent, name, ino)",
        f"(?, {LIVE}, ?, ?, ?)",
        [entry for entry in entries if entry[3] is not None or (bases and below.ino_at(entry[1], entry[2]))],
    )
