"""Work out which paths of the directory are out of date."""

from pathlib import Path

from workstead._fs.mirror.checkout import Checkout
from workstead._fs.mirror.compare import Differences
from workstead._fs.mirror.index import Index
from workstead._fs.paths import DURABLE_TREES, is_within
from workstead._host.directory import entered, remove
from workstead._policy.rules import Rules
from workstead._store import Chunks, Node, Store, Tree, paths_of


def catch_up(root: Path, index: Index, store: Store, tree: Tree, rules: Rules, *, live: bool) -> None:
    """Make the directory `tree` less what is hidden.

    This takes time in proportion to what changed, if history still reaches back to the index.
    """
    targets: dict[bytes, Node | None]
    if index.revision is None or index.revision < store.horizon:
        targets = dict.fromkeys(path for path, _ in index.items())
        targets.update(tree.descendants(b"", tree.root))
        targets = {
            path: node
            for path, node in targets.items()
            if not (got := index.get(path)) or got.node != node or rules.hides(path, node, tree)
        }
    else:
        targets = {delta.path: delta.after for delta in store.deltas(index.revision, tree.revision)}
    targets.update((path, tree.find(path)) for path in index.behind - targets.keys())
    check_out(root, index, store.chunks(), tree, rules, targets, live=live)


def check_out(
    root: Path, index: Index, chunks: Chunks, tree: Tree, rules: Rules, targets: dict[bytes, Node | None], *, live: bool
) -> None:
    """Make the directory `tree`, from which it differs only at `targets`."""
    if rules.hidden:  # one hidden name hides a file, so renaming that one hides or shows the others
        linked = {node.ino: node for node in targets.values() if node and node.links > 1}
        targets.update((path, node) for ino, node in linked.items() for path in paths_of(tree, ino))
    for path in list(targets):  # a parent needs its time put back, and may have to be made
        while (path := path.rpartition(b"/")[0]) and path not in targets:
            targets[path] = tree.find(path)
            if index.get(path):
                break
    targets = {path: node for path, node in targets.items() if any(is_within(path, top) for top in DURABLE_TREES)}
    if rules.hidden:
        targets = {path: None if rules.hides(path, node, tree) else node for path, node in targets.items()}
    index.behind.update(targets)
    index.revision = tree.revision
    Checkout(root, index, chunks, targets, live=live).run()


def discard_differences(root: Path, index: Index, differences: Differences) -> None:
    """Remove whatever the index does not vouch for, and mark it to be written again."""
    for path in differences.gone:
        index.behind.update(index.forget(path))
    removed: set[bytes] = set()
    for path in [*(path for path, _ in differences.changed), *differences.unstorable]:
        folder, _, name = path.rpartition(b"/")
        record = index.get(path)
        if path in DURABLE_TREES or (record and record.node.is_dir):
            index.behind.add(path)
            continue
        if folder not in removed:
            with entered(root, folder, writing=True) as fd:
                remove(fd, name)
            index.behind.update(index.forget(path))
        removed.add(path)
