"""Write committed or staged content into the working tree."""

import stat
from collections.abc import Iterable, Mapping

from workstead._errors import GitError
from workstead._fs.ledger import name_some
from workstead._fs.paths import to_text
from workstead._git.forms import UnsupportedError
from workstead._git.repository import Repository
from workstead._git.storage.objects import BLOB
from workstead._git.storage.trees import SUBMODULE, Item, Listing, directories_of
from workstead._git.worktree import item_of


def write_files(repo: Repository, wanted: Mapping[bytes, Item | None], source: Listing | None = None) -> None:
    """Make each path hold its item, or nothing. `source` is the tree they come from, for its attributes."""
    work, attributes = repo.work, repo.attributes(source)
    for path in sorted((path for path, item in wanted.items() if item is None), reverse=True):
        if (spot := work.find(path)) and spot.node.is_dir and (repo.call.exact or repo.work.names(path)):
            raise UnsupportedError(f"{to_text(path)} is a directory where git expects a file")
        work.remove(path, keep=repo.prefix[:-1])
    for path, item in sorted(wanted.items()):
        if item is None:
            continue
        if item[0] == SUBMODULE:
            work.make(path)
            continue
        if (spot := work.find(path)) and spot.node.is_dir and next(work.files(path), None):
            raise GitError(f"the directory {to_text(path)} holds files, and would be overwritten")
        data = repo.objects.content(item[1], BLOB)
        data = data if item[0] == stat.S_IFLNK else attributes.to_worktree(path, data)
        mode = stat.S_IFLNK | 0o777 if item[0] == stat.S_IFLNK else item[0]
        work.write(path, [data], mode)


def switch(repo: Repository, old: Listing, new: Listing) -> None:
    """Move the index and the working tree from one commit's files to another's, keeping local changes."""
    index, attributes, wanted, blocked = repo.index, repo.attributes(), {}, []
    if not repo.git.find(b"index"):  # as after `git clone --no-checkout`
        if old:
            repo.call.doubt("nothing has been checked out yet")
        old = {}
    for path in sorted(old.keys() | new.keys()):
        before, after, staged = old.get(path), new.get(path), index.files.get(path)
        if after == before or (after == staged and after is not None):
            continue
        spot = repo.work.find(path)
        present = spot and not spot.node.is_dir and item_of(repo, attributes, path, spot)
        if staged != before or (present and present != staged):
            blocked.append(path)
        wanted[path] = after
    if blocked:
        raise GitError(f"your changes to {name_some(blocked)} would be overwritten. Commit or restore them first")
    write_files(repo, wanted, new)
    for path, item in wanted.items():
        index.set(path, item)
    require_consistent(repo)
    index.save()


def doubt_odd_modes(repo: Repository, paths: Iterable[bytes]) -> None:
    """git writes a file anew, with the usual mode, if anything about it has changed since it last looked."""
    for path in paths:
        if (spot := repo.work.find(path)) and spot.node.is_file and stat.S_IMODE(spot.node.mode) not in (0o644, 0o755):
            repo.call.doubt("a file's unusual permissions are kept")


def require_consistent(repo: Repository) -> None:
    if clash := directories_of(repo.index.files).intersection(repo.index.files):
        raise UnsupportedError(f"{name_some(sorted(clash))} would be both a file and a directory")
