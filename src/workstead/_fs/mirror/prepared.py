"""A directory, with its index, that is written before any workspace needs it and then moved into one's folder."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from workstead._fs.mirror import seal
from workstead._fs.mirror.catch_up import check_out
from workstead._fs.mirror.directory import DIRECTORY, INDEX, make_tops
from workstead._fs.mirror.index import Index
from workstead._policy.rules import Rules
from workstead._store import Chunks, Node, Tree


def write(folder: Path, tree: Tree, nodes: dict[bytes, Node], rules: Rules) -> None:
    """`nodes` are all of `tree`, which is a workspace's revision 0."""
    root, index = folder / DIRECTORY, Index()
    make_tops(root)
    index.hidden = rules.paths_key[0]
    check_out(root, index, Chunks(tree.layers), tree, rules, {**nodes}, live=False)
    _save(index, folder, seal.stamp_folders(root, index))


def mark_outdated(folder: Path, paths: Iterable[bytes]) -> None:
    """For a workspace whose revision 0 differs from it at `paths`."""
    stamps = seal.unbroken(folder / DIRECTORY, folder / INDEX)
    index = Index.load(folder / INDEX, lazily=stamps is not None)
    index.behind.update(paths)
    _save(index, folder, stamps)


def move(folder: Path, to: Path) -> None:
    """If a crash cuts this short, the next owner finds no seal that fits, and walks the directory."""
    (folder / DIRECTORY).rename(to / DIRECTORY)
    (folder / INDEX).rename(to / INDEX)
    with suppress(FileNotFoundError):
        seal.beside(folder / INDEX).rename(seal.beside(to / INDEX))


def _save(index: Index, folder: Path, stamps: seal.FolderStamps | None) -> None:
    index.save(folder / INDEX)
    if not index.is_saved_at(folder / INDEX):
        raise OSError("The index could not be saved")
    if stamps:
        seal.put_on(folder / INDEX, stamps)
