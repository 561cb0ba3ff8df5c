"""Reads of many directories or chunks in one statement each."""

import hashlib

from workstead._store.tree import Tree

_MOST_PARAMETERS = 900


def load_listings(tree: Tree, directories: list[int]) -> None:
    """Have the tree remember these directories and their entries, as if each had been listed."""
    merged: dict[int, dict[bytes, int | None]] = {ino: {} for ino in directories if ino not in tree._listings}
    sql = (
        "SELECT parent, name, ino FROM entries INDEXED BY entries_listing "
        "WHERE parent IN (SELECT value FROM json_each(?)) AND died > ? AND born <= ?"
    )
    for layer in reversed(tree.layers) if merged else ():
        for parent, name, ino in layer.query(sql, (str(list(merged)), *tree._at)):
            merged[parent][name] = ino
    listings = {
        parent: {name: ino for name, ino in names.items() if ino is not None} for parent, names in merged.items()
    }
    tree._load([ino for listing in listings.values() for ino in listing.values()])
    tree._listings.update(listings)


def load_chunks(tree: Tree, digests: list[bytes]) -> dict[bytes, bytes]:
    """Those of the chunks that are stored and sound, each under the digest of what was really read."""
    found: dict[bytes, bytes] = {}
    for layer in tree.layers:
        digests = [digest for digest in digests if digest not in found]
        for start in range(0, len(digests), _MOST_PARAMETERS):
            some = digests[start : start + _MOST_PARAMETERS]
            rows = layer.query(f"SELECT data FROM chunks WHERE digest IN ({','.join('?' * len(some))})", some)
            found.update((hashlib.sha256(data).digest(), data) for (data,) in rows if isinstance(data, bytes))
    return found
