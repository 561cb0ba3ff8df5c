"""One artifact on the host's disk: a bare repository, whose refs are all in `packed-refs`.

Every object in the packs that `objects/info/packs` lists has all that it refers to in them too. A change syncs its
pack, then that list, then the refs, so a crash at any point leaves the old refs or the new, and both are whole.
"""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from workstead._git.artifacts.objects import links
from workstead._git.artifacts.packs import DamagedError, Draft, StoredPack, unpacked, write_pack
from workstead._git.storage.objects import BLOB
from workstead._git.storage.refs import HEADS
from workstead._host.directory import sync, write_atomically

KEPT = b"refs/kept/"  # then when it was replaced, in nanoseconds, and the rest of its old name

_PACKS, _LIST, _REFS = "objects/pack", "objects/info/packs", "packed-refs"
_NEW_FILES = {
    "HEAD": b"ref: refs/heads/main\n",
    "config": b"[core]\n\trepositoryformatversion = 0\n\tbare = true\n",
    _REFS: b"",
    _LIST: b"",
}
_MOST_TRIES = 100

Refs = dict[bytes, bytes]


def initialise(folder: Path) -> None:
    folders = [folder / name for name in ("", "refs", "objects", "objects/info", _PACKS)]
    for path in folders:
        path.mkdir(0o700)
    for name, content in _NEW_FILES.items():
        (folder / name).write_bytes(content)
    for path in (*(folder / name for name in _NEW_FILES), *folders):
        sync(path)


def read_refs(folder: Path) -> tuple[Refs, bytes]:
    """With the branch that HEAD is on."""
    rows = [re.fullmatch(rb"([0-9a-f]{40}) (refs/.+)", line) for line in (folder / _REFS).read_bytes().splitlines()]
    head = re.fullmatch(rb"ref: (refs/heads/.+)\n", (folder / "HEAD").read_bytes())
    if not head or not all(rows):
        raise DamagedError
    return {row[2]: row[1] for row in rows if row}, head[1]


def size_of(folder: Path) -> int:
    size = 0
    for path in (folder / _REFS, *(folder / _PACKS).iterdir()):
        with suppress(FileNotFoundError):
            size += path.stat().st_size
    return size


def changed_at(folder: Path) -> float:
    return (folder / _REFS).stat().st_mtime


class Stored:
    """The artifact as it was when this was made. Reading it takes no lock; changing it takes the project's."""

    def __init__(self, folder: Path, check_alive: Callable[[], None]) -> None:
        self._folder = folder
        self._check_alive = check_alive
        for _ in range(_MOST_TRIES):
            self.refs, self.head = read_refs(folder)
            with ExitStack() as opened, suppress(FileNotFoundError):  # a pack was merged into another just now
                self._packs: list[StoredPack] = []
                for name in re.findall(r"(?m)^P (pack-[0-9a-f]{40})\.pack$", (folder / _LIST).read_text("latin-1")):
                    self._packs.append(pack := StoredPack(folder / _PACKS, name))
                    opened.callback(pack.close)
                if all(map(self.kind, self.refs.values())):
                    self._opened = opened.pop_all()
                    return
        raise DamagedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._opened.close()

    @property
    def public_refs(self) -> Refs:
        return {name: sha for name, sha in self.refs.items() if not name.startswith(KEPT)}

    def kind(self, sha: bytes) -> int | None:
        """None if it has no such object."""
        return next(filter(None, (pack.kind(sha) for pack in self._packs)), None)

    def entry(self, sha: bytes) -> bytes:
        self._check_alive()
        for pack in self._packs:
            if pack.kind(sha):
                return pack.entry(sha)
        raise DamagedError

    def reachable(self, tips: Iterable[bytes], is_known: Callable[[bytes], bool] = lambda sha: False) -> list[bytes]:
        found: dict[bytes, bool] = {}
        waiting: list[tuple[bytes, int | None]] = [(sha, None) for sha in tips]
        while waiting:
            sha, kind = waiting.pop()
            if sha not in found:
                found[sha] = not is_known(sha)
                if found[sha] and kind != BLOB:
                    waiting += [link[:2] for link in links(sha, *unpacked(self.entry(sha)))]
        return [sha for sha, is_new in found.items() if is_new]

    def settle(self) -> None:
        """What was read may come from a writer that has not synced it yet, or that died first."""
        sync((self._folder / _LIST).parent)
        sync(self._folder)

    def update(self, refs: Mapping[bytes, bytes], draft: Draft | None = None) -> None:
        self._tidy()
        if draft and (shas := [sha for sha in draft if not self.kind(sha)]):
            # Each pack stays over twice the size of the next, so there are few, and an object is seldom copied.
            kept, size = sorted(self._packs, key=lambda pack: -pack.size), draft.size
            while kept and kept[-1].size <= 2 * size:
                size += kept[-1].size
                shas += kept.pop()
            self._repack(kept, shas, lambda sha: draft.entry(sha) if draft.kind(sha) else self.entry(sha))
        branches = sorted(name for name in refs if name.startswith(HEADS))
        if branches and self.head not in branches:  # the first branch to arrive is the one that a clone gets
            self._write("HEAD", [b"ref: %s\n" % branches[0]])
        self._write(_REFS, [b"%s %s\n" % (sha, name) for name, sha in sorted(refs.items())])

    def collect(self, before_ns: int) -> None:
        """Forget what was replaced before then, and drop the objects that no ref leads to."""
        self._tidy()
        refs = {n: sha for n, sha in self.refs.items() if not n.startswith(KEPT) or int(n.split(b"/")[2]) >= before_ns}
        if refs != self.refs:
            self.update(refs)
        if len(shas := self.reachable(refs.values())) < sum(1 for pack in self._packs for _ in pack):
            self._repack([], shas, self.entry)

    def _tidy(self) -> None:
        self.settle()
        self._sweep([pack.name for pack in self._packs])

    def _repack(self, kept: list[StoredPack], shas: Collection[bytes], entry_of: Callable[[bytes], bytes]) -> None:
        folder, names = self._folder / _PACKS, [pack.name for pack in kept]
        if shas:
            try:
                with open(folder / ".partial", "wb") as file:
                    name, index = write_pack(file, shas, entry_of)
                    os.fsync(file.fileno())
                os.replace(folder / ".partial", folder / f"{name}.pack")
            except BaseException:
                (folder / ".partial").unlink(missing_ok=True)
                raise
            self._write(f"{_PACKS}/{name}.idx", [index])
            names.append(name)
        self._write(_LIST, [f"P {name}.pack\n".encode() for name in names])
        self._sweep(names)

    def _write(self, name: str, pieces: list[bytes]) -> None:
        write_atomically(self._folder / name, pieces, beside=self._folder / _PACKS)

    def _sweep(self, names: Collection[str]) -> None:
        """An index goes before its pack, as real git expects."""
        for path in sorted((self._folder / _PACKS).iterdir()):
            if path.stem not in names:
                path.unlink()
