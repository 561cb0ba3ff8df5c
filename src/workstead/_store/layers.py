"""Layers: immutable databases, named by their SHA-256, that thin workspaces lie over."""

import hashlib
import re
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from workstead._errors import FormatError
from workstead._store import rows, schema
from workstead._store.chunks import Chunks, digests_of
from workstead._store.database import Database
from workstead._store.stage import Stage
from workstead._store.touched import Touched
from workstead._store.tree import Tree


def layer_path(folder: Path, digest: str) -> Path:
    if not re.fullmatch(r"[0-9a-f]{64}", digest):
        raise FormatError(f"{digest!r:.80} is not the name of a layer. The database is damaged; restore a backup.")
    return folder / f"{digest}.db"


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class _Shared(Database):
    """One connection, and one cache, for all the workspaces in this process that lie over a layer."""

    def __del__(self) -> None:
        self._disconnect()


_shared: "weakref.WeakValueDictionary[tuple[Path, int, int], _Shared]" = weakref.WeakValueDictionary()


class _Layer(Database):
    """One workspace's use of it."""

    def __init__(self, path: Path, name: str) -> None:
        super().__init__(path, name, immutable=True)
        status = path.stat()
        key = (path, status.st_ino, status.st_mtime_ns)  # one that was restored from a backup is read afresh
        if (shared := _shared.get(key)) is None:
            schema.check(shared := _Shared(path, f"the template layer {path.stem[:16]}", immutable=True))
            _shared[key] = shared
        self._shared: _Shared | None = shared

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        return self._shared.query(sql, parameters) if self._shared else super().query(sql, parameters)

    def close(self) -> None:
        super().close()
        self._shared = None


def open_layers(folder: Path, digests: Sequence[str], name: str) -> list[Database]:
    layers: list[Database] = []
    try:
        for digest in digests:
            try:
                layers.append(_Layer(layer_path(folder, digest), f"a template of {name}"))
            except FileNotFoundError:
                raise FormatError(
                    f"{name} lies over the template layer {digest[:16]}, which is missing from this home. "
                    "To move a workspace between homes, use `workstead archive`."
                ) from None
    except BaseException:
        for layer in layers:
            layer.close()
        raise
    return layers


def write_layer(path: Path, tree: Tree, below: Sequence[Database], touched: Touched | None) -> None:
    """Write a layer that turns `below` into `tree`, which differ at most in `touched`. None is the whole tree."""
    name = tree.layers[0].name
    with schema.drafted(path, name) as layer:
        stage = Stage(Tree([layer, *below], 0))
        if touched is None:
            _stage_everything(stage, tree)
        else:
            _stage_differences(stage, tree, touched)
        source = Chunks(tree.layers)
        with layer.transaction():
            needed = (digest for node in stage.nodes.values() if node.is_file for digest in digests_of(node.content))
            for digest in dict.fromkeys(needed):
                if not any(base.query("SELECT 1 FROM chunks WHERE digest = ?", (digest,)) for base in below):
                    layer.query("INSERT INTO chunks (digest, data) VALUES (?, ?)", (digest, source.get(digest)))
            rows.write(stage, 0)
    schema.finish(path, name)


def _stage_everything(stage: Stage, tree: Tree) -> None:
    waiting = [tree.root]
    while waiting:
        node = waiting.pop()
        stage.nodes[node.ino] = node
        stage.created.add(node.ino)
        if node.is_dir:
            children = tree.children(node)
            stage.entries[node.ino] = {name: child.ino for name, child in children.items()}
            waiting += children.values()


def _stage_differences(stage: Stage, tree: Tree, touched: Touched) -> None:
    for parent, name in touched.entries:
        if (ino := tree.ino_at(parent, name)) != stage.base.ino_at(parent, name):
            stage.entries.setdefault(parent, {})[name] = ino
    for ino in touched.inodes:
        now, was = tree.node(ino), stage.base.node(ino)
        if now is not None and now != was:
            stage.nodes[ino] = now
        elif now is None and was is not None:
            stage.nodes[ino] = was._replace(links=0, size=0, content=b"")
