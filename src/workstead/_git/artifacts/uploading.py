"""The server's side of a fetch, in git's stateless protocol, version 0.

dulwich frames the lines. Its own handler is not used: it fails a fetch into a shallow clone, and inflates and
compresses again each object, where an artifact's entries can be sent as they are stored.
"""

import hashlib
import io
import re
import struct
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache

from dulwich.errors import GitProtocolError
from dulwich.protocol import Protocol, pkt_line

from workstead._errors import InvalidArgumentError
from workstead._git.artifacts.objects import Link, links
from workstead._git.artifacts.packs import unpacked
from workstead._git.artifacts.stored import Stored
from workstead._git.storage.objects import COMMIT, NULL, TAG

_CAPABILITIES = b"multi_ack_detailed side-band-64k shallow include-tag no-progress allow-reachable-sha1-in-want"
_LINE = re.compile(rb"(want|have|shallow) ([0-9a-f]{40})( .*)?\n?|(deepen) ([0-9]{1,10})\n?|(done)\n?")
_BAND = 65515
_BATCH = 1 << 20
_FLUSH = pkt_line(None)


@dataclass
class Fetch:
    """One round of it. Each repeats all that the earlier ones settled."""

    wants: list[bytes] = field(default_factory=list)
    haves: list[bytes] = field(default_factory=list)
    shallow: set[bytes] = field(default_factory=set)  # commits that the client has without their parents
    depth: int = 0
    options: set[bytes] = field(default_factory=set)
    is_done: bool = False

    @property
    def has_bands(self) -> bool:
        return b"side-band-64k" in self.options

    @classmethod
    def parse(cls, body: bytes) -> "Fetch":
        fetch, stream = cls(), io.BytesIO(body)
        protocol = Protocol(stream.read, lambda data: 0)
        malformed = InvalidArgumentError("This is not a fetch in git's protocol. Use `git clone` or `git fetch`.")
        while stream.tell() < len(body):
            try:
                line = protocol.read_pkt_line()
            except (GitProtocolError, ValueError):
                raise malformed from None
            if line is None:
                continue
            if not (found := _LINE.fullmatch(line)):
                raise malformed
            if found[1] == b"shallow":
                fetch.shallow.add(found[2])
            elif found[1]:
                (fetch.wants if found[1] == b"want" else fetch.haves).append(found[2])
            fetch.options.update((found[3] or b"").split())
            fetch.depth = int(found[5] or fetch.depth)
            fetch.is_done |= bool(found[6])
        return fetch


class Uploader:
    def __init__(self, stored: Stored) -> None:
        self._stored = stored
        self._refs = stored.public_refs
        self._links = cache(self._read_links)  # of commits and tags

    def advertisement(self) -> bytes:
        rows, capabilities = [], _CAPABILITIES
        if head := self._refs.get(self._stored.head):
            rows.append(b"%s HEAD" % head)
            capabilities += b" symref=HEAD:" + self._stored.head
        for name, sha in sorted(self._refs.items()):
            rows.append(b"%s %s" % (sha, name))
            if (peeled := self._peeling(sha)[-1]) != sha:
                rows.append(b"%s %s^{}" % (peeled, name))
        first, *others = rows or [NULL + b" capabilities^{}"]
        lines = (pkt_line(row + b"\n") for row in (first + b"\0" + capabilities, *others))
        return b"".join([pkt_line(b"# service=git-upload-pack\n"), _FLUSH, *lines, _FLUSH])

    def unknown_among(self, wants: Iterable[bytes]) -> bytes | None:
        """A branch may have moved on since it was listed, so its ancestors count. What was forced away does not."""
        if others := set(wants) - set(self._refs.values()):
            others -= self._history(self._commits_of(self._refs.values())).keys()
        return min(others, default=None)

    def negotiate(self, fetch: Fetch) -> tuple[bytes, list[bytes] | None]:
        """The lines that answer this round, and after the last round the objects to send."""
        answer, tips, boundary = [], self._commits_of(fetch.wants), set(fetch.shallow)
        held = [sha for sha in fetch.shallow if self._stored.kind(sha) == COMMIT]
        if fetch.depth:
            depths = self._history(tips, most=fetch.depth)
            cut = {sha for sha, depth in depths.items() if depth == fetch.depth and self._parents(sha)}
            deepened = (fetch.shallow & depths.keys()) - cut
            answer += [pkt_line(b"shallow %s\n" % sha) for sha in sorted(cut - fetch.shallow)]
            answer += [*(pkt_line(b"unshallow %s\n" % sha) for sha in sorted(deepened)), _FLUSH]
            boundary = (boundary - deepened) | cut
            tips += [parent for sha in deepened for parent in self._parents(sha)]
        common = [sha for sha in fetch.haves if self._stored.kind(sha) == COMMIT]
        answer += [pkt_line(b"ACK %s common\n" % sha) for sha in common]
        if fetch.is_done and common:
            answer.append(pkt_line(b"ACK %s\n" % common[-1]))
        elif fetch.is_done or fetch.haves:
            answer.append(pkt_line(b"NAK\n"))
        if not fetch.is_done:
            return b"".join(answer), None
        had = self._history([*common, *held], fetch.shallow)
        new = self._history(tips, boundary, without=had)
        edge = {parent for sha in new for parent in self._parents(sha) if parent in had}.union(held)
        known = set(self._stored.reachable(map(self._tree, edge)))
        wanted = {sha for want in fetch.wants for sha in self._peeling(want)}
        if b"include-tag" in fetch.options:
            chains = map(self._peeling, self._refs.values())
            wanted.update(sha for chain in chains if chain[-1] in new for sha in chain)
        tags = [sha for sha in wanted if self._stored.kind(sha) == TAG]
        tops = [*map(self._tree, new), *(sha for sha in wanted if self._stored.kind(sha) not in (TAG, COMMIT))]
        return b"".join(answer), [*tags, *new, *self._stored.reachable(tops, known.__contains__)]

    def pack(self, shas: list[bytes], has_bands: bool) -> Iterator[bytes]:
        """In pieces of about a megabyte. It holds one object at a time."""
        batch = bytearray(b"PACK" + struct.pack(">II", 2, len(shas)))
        digest = hashlib.sha1(batch, usedforsecurity=False)
        for sha in shas:
            digest.update(entry := self._stored.entry(sha))
            for start in range(0, len(entry), _BATCH):
                batch += entry[start : start + _BATCH]
                if len(batch) >= _BATCH:
                    yield _framed(bytes(batch), has_bands)
                    batch.clear()
        yield _framed(bytes(batch) + digest.digest(), has_bands) + _FLUSH * has_bands

    def _history(
        self, tips: Iterable[bytes], boundary: Collection[bytes] = (), without: Collection[bytes] = (), most: int = 0
    ) -> dict[bytes, int]:
        """Commits, each with its least depth from 1."""
        found, waiting = dict[bytes, int](), deque((sha, 1) for sha in tips)
        while waiting:
            sha, depth = waiting.popleft()
            if sha not in found and sha not in without:
                found[sha] = depth
                if sha not in boundary and depth != most:
                    waiting += ((parent, depth + 1) for parent in self._parents(sha))
        return found

    def _commits_of(self, shas: Iterable[bytes]) -> list[bytes]:
        return [sha for each in shas if self._stored.kind(sha := self._peeling(each)[-1]) == COMMIT]

    def _peeling(self, sha: bytes) -> list[bytes]:
        """Through any tags, to what they are of."""
        chain = [sha]
        while self._stored.kind(chain[-1]) == TAG:
            chain.append(self._links(chain[-1])[0].sha)
        return chain

    def _parents(self, commit: bytes) -> list[bytes]:
        return [link.sha for link in self._links(commit)[:-1]]

    def _tree(self, commit: bytes) -> bytes:
        return self._links(commit)[-1].sha

    def _read_links(self, sha: bytes) -> list[Link]:
        return links(sha, *unpacked(self._stored.entry(sha)))


def complaint(text: str, *, in_pack: bool) -> bytes:
    """What git shows as the reason why it failed."""
    return pkt_line((b"\x03" if in_pack else b"ERR ") + text.encode() + b"\n")


def _framed(data: bytes, has_bands: bool) -> bytes:
    if not has_bands:
        return data
    return b"".join(pkt_line(b"\x01" + data[start : start + _BAND]) for start in range(0, len(data), _BAND))
