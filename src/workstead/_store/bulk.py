"""Reads of many chunks in one statement."""

import hashlib

from workstead._store.tree import Tree

_MOST_PARAMETERS = 900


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
