"""The object database. Objects are named by their SHA-1 in hexadecimal, as bytes."""

import hashlib
import stat
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import cast

from dulwich.objects import Commit, ShaFile, Tag

from workstead._errors import GitError
from workstead._git.storage.folder import LARGEST_READ, Folder
from workstead._git.storage.packs import Pack, require_bounded

COMMIT, TREE, BLOB, TAG = 1, 2, 3, 4
TYPE_NAMES = {COMMIT: b"commit", TREE: b"tree", BLOB: b"blob", TAG: b"tag"}
TYPES_BY_NAME = {name: kind for kind, name in TYPE_NAMES.items()}
READ_ONLY_FILE = stat.S_IFREG | 0o444
NULL = b"0" * 40


def id_of(kind: int, size: int, pieces: Iterable[bytes]) -> bytes:
    digest = hashlib.sha1(b"%s %d\0" % (TYPE_NAMES[kind], size), usedforsecurity=False)
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest().encode()


class Objects:
    def __init__(self, folder: Folder, check_alive: Callable[[], None]) -> None:
        self._folder = folder
        self._check_alive = check_alive
        self._commits: dict[bytes, Commit] = {}
        self._loose_names: dict[bytes, list[bytes]] = {}

    @cached_property
    def packs(self) -> list[Pack]:
        names = self._folder.names(b"objects/pack")
        stems = (name[:-4] for name in names if name.endswith(b".idx") and name[:-4] + b".pack" in names)
        return [Pack(self._folder, b"objects/pack/" + stem) for stem in stems]

    def close(self) -> None:
        """Let go of the packs. They are found again if needed."""
        for pack in self.__dict__.pop("packs", ()):
            pack.close()

    def __contains__(self, sha: bytes) -> bool:
        return any(pack.offset_of(sha) is not None for pack in self.packs) or bool(self._folder.find(_path(sha)))

    def raw(self, sha: bytes) -> tuple[int, bytes]:
        self._check_alive()
        for pack in self.packs:
            if (offset := pack.offset_of(sha)) is not None:
                return pack.read(offset)
        if (stored := self._folder.read(_path(sha))) is None:
            raise GitError(f"the object {sha.decode()} is missing")
        header, _, data = zlib.decompressobj().decompress(stored, LARGEST_READ + 32).partition(b"\0")
        name, _, size = header.partition(b" ")
        require_bounded(int(size))
        if int(size) != len(data) or name not in TYPES_BY_NAME:
            raise GitError(f"the object {sha.decode()} is damaged")
        return TYPES_BY_NAME[name], data

    def content(self, sha: bytes, kind: int) -> bytes:
        found, data = self.raw(sha)
        if found != kind:
            raise GitError(f"{sha.decode()} is a {TYPE_NAMES[found].decode()}, not a {TYPE_NAMES[kind].decode()}")
        return data

    def commit(self, sha: bytes) -> Commit:
        if sha not in self._commits:
            self._commits[sha] = cast(Commit, ShaFile.from_raw_string(COMMIT, self.content(sha, COMMIT)))
        return self._commits[sha]

    def peel(self, sha: bytes) -> tuple[int, bytes]:
        """The type and the name of what a tag leads to in the end, or of the object itself."""
        while (found := self.raw(sha))[0] == TAG:
            sha = cast(Tag, ShaFile.from_raw_string(*found)).object[1]
        return found[0], sha

    def add(self, kind: int, data: bytes) -> bytes:
        sha = id_of(kind, len(data), [data])
        self.add_known(sha, kind, len(data), [data])
        return sha

    def add_known(self, sha: bytes, kind: int, size: int, pieces: Iterable[bytes]) -> None:
        def compressed() -> Iterator[bytes]:
            compressor = zlib.compressobj(1)
            yield compressor.compress(b"%s %d\0" % (TYPE_NAMES[kind], size))
            for piece in pieces:
                self._check_alive()
                yield compressor.compress(piece)
            yield compressor.flush()

        if sha not in self:
            self._folder.write(_path(sha), compressed(), READ_ONLY_FILE)
            self._loose_names.pop(sha[:2], None)

    def starting_with(self, prefix: bytes) -> set[bytes]:
        if prefix[:2] not in self._loose_names:
            self._loose_names[prefix[:2]] = self._folder.names(b"objects/" + prefix[:2])
        found = {prefix[:2] + name for name in self._loose_names[prefix[:2]] if len(name) == 38}
        for pack in self.packs:
            whole_bytes = bytes.fromhex(prefix[: len(prefix) // 2 * 2].decode())
            found.update(raw.hex().encode() for raw in pack.index.iter_prefix(whole_bytes))
        return {sha for sha in found if sha.startswith(prefix)}

    def abbreviate(self, sha: bytes, length: int | None = None) -> bytes:
        """The shortest prefix that is unique. Like git, it starts longer in a repository with many packed objects."""
        if length is None:
            length = max(7, (sum(len(pack.index) for pack in self.packs).bit_length() + 1) // 2)
        others = set() if sha == NULL else self.starting_with(sha[:length]) - {sha}
        while any(other.startswith(sha[:length]) for other in others):
            length += 1
        return sha[:length]


def _path(sha: bytes) -> bytes:
    return b"objects/%s/%s" % (sha[:2], sha[2:])
