"""Turn a workspace's tree into layers that others can start from, writing only what no layer has yet."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from workstead._store.layers import layer_path, open_layers, write_layer
from workstead._store.store import Store
from workstead._store.touched import touched_between

MOST_LAYERS = 4  # a missed look-up asks each one


def freeze(store: Store, folder: Path, draft: Path, publish: Callable[[Path], str]) -> dict[str, Any]:
    """The settings of a database that starts as this one is now: its `layers`, top first, and their `bytes`.

    A new layer is written at `draft`, and `publish` moves it into `folder` and returns its digest. The caller
    keeps layers from being deleted until something names these.
    """
    with store.pin(), ExitStack() as stack:
        tree = store.tree()
        size = store.steps.bytes_at(tree.revision)
        digests, since = _starting_point(store, folder)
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
    store.set_setting("frozen", {"layers": digests, "revision": tree.revision})
    return {"layers": digests, "bytes": size}


def _starting_point(store: Store, folder: Path) -> tuple[list[str], int]:
    """The last freeze, if its layers and its revision are both still there; else what the workspace began as."""
    last = store.setting("frozen")
    if last and last["revision"] >= store.horizon and all(layer_path(folder, d).exists() for d in last["layers"]):
        return last["layers"], last["revision"]
    return store.layer_digests, 0
