"""The certificates that a container trusts: the host's roots, and the home's own authority."""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

_SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)
_BEGIN, _END = b"-----BEGIN CERTIFICATE-----", b"-----END CERTIFICATE-----"


def authority_file(home: Path) -> Path:
    """The authority's key and certificate, made on first use."""
    if not (path := home / "ca/authority.pem").exists():
        from workstead._egress.authority import create

        create(path)
    return path


def container_trust(home: Path, bundles: Iterable[Path] = ()) -> tuple[bytes, bytes]:
    """All that it trusts, an image's own `bundles` included, and the authority alone."""
    own: tuple[bytes, ...] = ()
    with suppress(OSError):  # a container must start even on a full disk
        own = _certificates(authority_file(home))
    roots: list[bytes] = []
    system = next(filter(os.path.exists, _SYSTEM_BUNDLES), None)
    for path in [*filter(None, [system, os.environ.get("SSL_CERT_FILE")]), *map(str, bundles)]:
        with suppress(OSError):
            roots += _certificates(Path(path))
    return b"".join(dict.fromkeys([*roots, *own])), b"".join(own)


def _certificates(path: Path) -> tuple[bytes, ...]:
    status = path.stat()
    return _read_certificates(path, (status.st_ino, status.st_mtime_ns, status.st_size))


@lru_cache(8)
def _read_certificates(path: Path, version: object) -> tuple[bytes, ...]:
    """And nothing else, since the same file may hold a key."""
    blocks = (block.partition(_END) for block in path.read_bytes().split(_BEGIN)[1:])
    return tuple(_BEGIN + content + end + b"\n" for content, end, _ in blocks if end)
