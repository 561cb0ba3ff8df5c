"""Turn a workspace's tree into layers that others can start from, writing only what no layer has yet."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from workstead._store.layers import layer_path, open_layers, write_layer
from workstead._store.store import Store
from workstead._store.touched import touched_between
from workstead._store.tree import Tree

MOST_LAYERS = 4  # a missed look-up asks each one


def freeze(
    store: Store, folder: Path, draft: Path, publish: Callable[[Path], str], revision: int | None = None
) -> dict[str, Any]:
    """The settings of a database that starts as this one is now, or was at a pinned `revision`.

    They are its `layers`, top first, and their `bytes`. A new layer is written at `draft`, and `publish` moves it into
    `folder` and returns its digest. The caller keeps layers from being deleted until something names these.
    """
    with store.pin(), ExitStack() as stack:
        tree = store.tree(revision)
        size = _bytes_in(store, tree)
        digests, since = _starting_point(store, folder, tree.revision)
        touched = touched_between(store.database, since, tree.revision) if digests else None
        if touched is not None and not touched.entries and not touched.inodes:
            return {"layers": digests, "bytes": size}
        below = [stack.enter_context(closing(layer)) for layer in open_layers(folder, digests, store.database.name)]
        if touched is not None and len(below) >= MOST_LAYERS:
            for layer in below[:-1]:  # fold all but the largest, at the bottom, into the new one
                touched |= touched_between(layer, -1, 0)
            below, digests = below[-1:], digests[-1:]
        write_layer(draft, tree, below, touched)
        digests = [publish(draft), *digests]
    if revision is None:
        store.set_setting("frozen", {"layers": digests, "revision": tree.revision})
    return {"layers": digests, "bytes": size}


def _bytes_in(store: Store, tree: Tree) -> int:
    """A snapshot can outlive its step, which held the figure."""
    if tree.revision > store.horizon:
        return store.steps.bytes_at(tree.revision)
    head = store.tree()
    changed = touched_between(store.database, tree.revision, head.revision).inodes
    then, now = (sum(node.size for node in map(each.node, changed) if node) for each in (tree, head))
    return store.steps.bytes_at(head.revision) + then - now


def _starting_point(store: Store, folder: Path, revision: int) -> tuple[list[str], int]:
    """The last freeze, if it is no later and its layers and revision are still there; else what the store began as."""
    last = store.setting("frozen")
    is_in_reach = last and store.horizon <= last["revision"] <= revision
    if is_in_reach and all(layer_path(folder, digest).exists() for digest in last["layers"]):
        return last["layers"], last["revision"]
    return store.layer_digests, 0
