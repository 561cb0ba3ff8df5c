"""Copy a workspace, with its history, into one database that needs no layers."""

from contextlib import closing
from pathlib import Path

from workstead._store import schema
from workstead._store.database import Database
from workstead._store.outbox import forget_audit
from workstead._store.retention import named_chunks, remove_unnamed_chunks, remove_unseen_rows
from workstead._store.schema import LIVE
from workstead._store.store import Store
from workstead._store.tree import Tree


def flatten(store: Store, path: Path) -> None:
    """Nothing comes along that no kept revision shows, such as a file that was deleted before a template was saved."""
    name = store.database.name
    # Row by row, since a page may still hold the bytes of rows that gc deleted.
    with closing(Database(store.database.path, name)) as reader:
        reader.script("PRAGMA secure_delete = ON")
        reader.query("VACUUM INTO ?", (str(path),))
    with closing(Database(path, name)) as copy:
        copy.script("PRAGMA secure_delete = ON")
        with copy.transaction(durable=False):
            if bases := store.layers[1:]:
                _absorb(copy, Tree(bases, 0))
                remove_unseen_rows(copy)
                source = store.chunks()
                for digest in named_chunks(copy) - {digest for (digest,) in copy.query("SELECT digest FROM chunks")}:
                    copy.query("INSERT INTO chunks (digest, data) VALUES (?, ?)", (digest, source.get(digest)))
            copy.query("DELETE FROM meta WHERE key IN ('layers', 'frozen')")
            forget_audit(copy)
            remove_unnamed_chunks(copy)
        copy.shrink()
        copy.script("PRAGMA journal_mode = WAL")
    schema.finish(path, name)


def _absorb(copy: Database, base: Tree) -> None:
    """A layer's row is valid from revision 0 until the workspace first has a row of its own for that key."""
    inode_ends = dict(copy.query("SELECT ino, min(born) FROM inodes GROUP BY ino"))
    entry_ends = {row[:2]: row[2] for row in copy.query("SELECT parent, name, min(born) FROM entries GROUP BY 1, 2")}
    copy.query("DELETE FROM inodes WHERE links = 0")
    copy.query("DELETE FROM entries WHERE ino IS NULL")
    nodes, entries, waiting = {}, [], [base.root]
    while waiting:
        node = waiting.pop()
        nodes[node.ino] = node
        if node.is_dir:
            for name, child in base.children(node).items():
                entries.append((node.ino, name, entry_ends.get((node.ino, name), LIVE), child.ino))
                waiting.append(child)
    copy.execute_many("INSERT INTO entries VALUES (?, ?, 0, ?, ?)", entries)
    copy.execute_many(
        "INSERT INTO inodes VALUES (?, 0, ?, ?, ?, ?, ?, ?)",
        [(ino, inode_ends.get(ino, LIVE), *node[1:]) for ino, node in nodes.items()],
    )
