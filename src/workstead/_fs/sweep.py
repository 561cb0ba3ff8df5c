"""Go through a whole tree by the door, with few calls to the store."""

from collections.abc import Callable, Iterable, Iterator

from workstead._fs.view import View
from workstead._fs.volume import Spot
from workstead._store import CHUNK_SIZE
from workstead._store.bulk import load_chunks

_BATCH_BYTES = 1 << 20


def walk(view: View, root: Spot, enters: Callable[[Spot], bool]) -> Iterator[list[Spot]]:
    """The entries of a directory, then those of each directory beneath it, a level at a time."""
    level = [root]
    while level:
        view.stage.base.preload(spot.node for spot in level if spot.volume is view.stage)
        folders, level = level, []
        for folder in folders:
            children = view.children(folder)
            if children and not folder.node.mode & 0o100:
                view.child(folder, children[0].name)  # the door says whether one who may only list it can go on
            level += [spot for spot in children if spot.node.is_dir and enters(spot)]
            yield children


def read_files(view: View, spots: Iterable[Spot]) -> Iterator[tuple[Spot, bytes]]:
    """Each file with its content, in no particular order."""
    batch: list[tuple[Spot, Iterator[bytes]]] = []
    size = 0
    for spot in spots:
        pieces, node = view.read(spot), spot.node  # the door checks now, and reads only on demand
        if spot.volume is not view.stage or not 0 < node.size <= CHUNK_SIZE:
            yield spot, b"".join(pieces)
            continue
        batch.append((spot, pieces))
        if (size := size + node.size) > _BATCH_BYTES:
            yield from _read_batch(view, batch)
            batch, size = [], 0
    yield from _read_batch(view, batch)


def _read_batch(view: View, batch: list[tuple[Spot, Iterator[bytes]]]) -> Iterator[tuple[Spot, bytes]]:
    chunks = load_chunks(view.stage.base, [spot.node.content for spot, _ in batch])
    for spot, pieces in batch:
        yield spot, chunks.get(spot.node.content) or b"".join(pieces)
