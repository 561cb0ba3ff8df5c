"""For each of a project's templates, a container directory that is written already, for the next workspace to take.

A spare is only a cache. It appears whole, by a rename, and one workspace takes it, by another.
"""

import hashlib
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import reduce
from pathlib import Path

from workstead._fs.mirror import journal, prepared
from workstead._fs.mirror.index_file import boot_id
from workstead._fs.mirror.watchdog import RESERVE
from workstead._home.layout import Layout
from workstead._host.directory import make_private
from workstead._host.locks import FileLock
from workstead._policy.rules import Rules
from workstead._store import Store, Tree
from workstead._store.diff import diff
from workstead._store.layers import open_layers
from workstead._store.touched import Touched, touched_between

SPARES = "spares"

_FEWEST_BYTES = 8 << 20  # with few files too, writing less takes about as long as a container does to start
_BLOCK = 4096


class Spares:
    """A spare goes by the layers that it was written from, top first."""

    def __init__(self, layout: Layout, project: str) -> None:
        self._layout = layout
        self._folder = layout.path / SPARES / project

    def stock(self, layers: Sequence[str], rules: Rules) -> None:
        """Write one, unless it is there, is being written, would save little, or would crowd the disk."""
        if (spare := self._path(layers)).exists():
            return
        with self._tree(layers) as tree:
            nodes = dict(tree.descendants(b"", tree.root))
            size = sum(node.size for node in nodes.values())
            if len(nodes) < journal.FEWEST_ENTRIES and size < _FEWEST_BYTES:
                return
            if shutil.disk_usage(self._layout.path).free < 2 * (size + len(nodes) * _BLOCK) + RESERVE:
                return
            make_private(self._folder)
            with FileLock(spare.with_suffix(".lock")) as writing, self._layout.workbench() as bench:
                if writing.acquire(wait=False) and not spare.exists():
                    prepared.write(bench, tree, nodes, rules)
                    bench.rename(spare)

    def give(self, store: Store, folder: Path) -> None:
        """Move one into a workspace's folder: that of its own layers, or else of the most of its lower ones."""
        layers = store.layer_digests
        for above in range(len(layers)):
            if not (spare := self._path(layers[above:])).exists():
                continue
            with suppress(FileNotFoundError), self._layout.workbench() as bench:  # another may have been quicker
                spare.rename(taken := bench / "spare")
                if above:
                    prepared.mark_outdated(taken, _changed_by_upper_layers(store, above))
                prepared.move(taken, folder)
                return

    def unwanted(self, wanted: Callable[[], Iterable[Sequence[str]]]) -> list[Path]:
        """The spares and locks of other layers than those `wanted`, or of an earlier boot."""
        found = list(self._folder.glob("*"))  # first, since a template is saved before its spare
        kept = {self._path(layers).name for layers in wanted()} if found else set()
        return [path for path in found if path.stem not in kept]

    def _path(self, layers: Sequence[str]) -> Path:
        return self._folder / hashlib.sha256(" ".join([boot_id(), *layers]).encode()).hexdigest()[:32]

    @contextmanager
    def _tree(self, layers: Sequence[str]) -> Iterator[Tree]:
        """On connections of its own, so that no workspace waits for it."""
        with ExitStack() as stack:
            opened = open_layers(self._layout.layers, layers, "a spare directory")
            yield Tree([stack.enter_context(closing(layer)) for layer in opened], 0)


def _changed_by_upper_layers(store: Store, count: int) -> list[bytes]:
    _, *layers = store.layers
    touched = reduce(Touched.__or__, (touched_between(layer, -1, 0) for layer in layers[:count]))
    return [delta.path for delta in diff(Tree(layers[count:], 0), Tree(layers, 0), touched)]
