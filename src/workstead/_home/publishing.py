"""`ws.publish`: a copy of a file, kept for as long as a link leads to it."""

import hashlib
import math
import mimetypes
import posixpath
import time
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import NamedTuple, Protocol
from urllib.parse import quote

from workstead._errors import InvalidArgumentError
from workstead._fs.ledger import Ledger
from workstead._fs.paths import AnyPath, to_bytes
from workstead._home.links import PORT, RECEIPT, Links
from workstead._policy.refusals import over_quota

LONGEST_LIFE = 7 * 86400  # S3 signs for no longer
MOST_COPIES = 1000

_MORE_TYPES = {".md": "text/plain", ".log": "text/plain", ".webp": "image/webp", ".xhtml": "application/xhtml+xml"}


class Copy(NamedTuple):
    draft: Path
    digest: str
    size: int
    filename: str
    seconds: int
    until: int


class Outlet(Protocol):
    """Where copies go, and what serves them."""

    def entry_for(self, digest: str) -> str: ...

    def hand_out(self, links: Links, copy: Copy, keep_until: float) -> str:
        """Keep the copy, and give its URL."""


def publish(ledger: Ledger, links: Links, outlet: Outlet, path: AnyPath, expires: float) -> str:
    if isinstance(expires, bool) or not isinstance(expires, int | float) or not 0 < expires <= LONGEST_LIFE:
        raise InvalidArgumentError(
            f"expires is a number of seconds, over 0 and up to {LONGEST_LIFE:,} (a week), not {expires!r:.80}."
        )
    view = ledger.reading()
    spot, most = view.locate(path), ledger.authority.rules.max_total
    digest, size = hashlib.sha256(), 0

    def require(is_within: bool, limit: str) -> None:
        if not is_within:
            why = f"a workspace's links may lead to {limit} at once. Wait for some to expire"
            ledger.recorder.record("publish", spot.path, "denied", None, why)
            raise over_quota(why, to_bytes(path))

    pieces = view.read(spot)
    with links.layout.workbench() as bench:
        with (bench / "copy").open("wb") as draft:
            for piece in pieces:
                require((size := size + len(piece)) <= most, f"{most:,} bytes")
                digest.update(piece)
                draft.write(piece)
        with links.locked():
            links.drop_expired()
            held = {entry: status for entry, status in links.entries().items() if not entry.name.startswith(PORT)}
            earlier = held.pop(links.folder / outlet.entry_for(digest.hexdigest()), None)
            used = sum(_size_in(entry) if entry.suffix == RECEIPT else held[entry].st_size for entry in held)
            require(len(held) < MOST_COPIES, f"{MOST_COPIES:,} files")
            require(used + size <= most, f"{most:,} bytes")
            until, filename = math.ceil(time.time() + expires), _filename(path)
            copy = Copy(bench / "copy", digest.hexdigest(), size, filename, math.ceil(expires), until)
            url = outlet.hand_out(links, copy, max(until, earlier.st_mtime if earlier else 0))
    moment = datetime.fromtimestamp(until, UTC).isoformat()
    ledger.recorder.record("publish", spot.path, "ok", None, f"{size} bytes, sha256 {copy.digest}, until {moment}")
    return url


def media_type(filename: str) -> str:
    """By its ending alone, and the same on every host."""
    ending = posixpath.splitext(filename)[1].lower()
    found = _MORE_TYPES.get(ending) or _known_types().get(ending, "application/octet-stream")
    return found + "; charset=utf-8" * found.startswith("text/")


def disposition(filename: str, *, inline: bool) -> str:
    return f"{'inline' if inline else 'attachment'}; filename*=UTF-8''{quote(filename, safe='')}"


@cache
def _known_types() -> dict[str, str]:
    return mimetypes.MimeTypes().types_map[True]


def _filename(path: AnyPath) -> str:
    name = posixpath.basename(to_bytes(path)).decode(errors="replace")
    return "".join(each if each.isprintable() and each != "\\" else "_" for each in name)


def _size_in(receipt: Path) -> int:
    from workstead._home.presigning import read_receipt

    return int(read_receipt(receipt).get("size", 0))
