"""Put, get and remove the objects. Credentials come from the environment, and are never stored."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from workstead._errors import FormatError, InvalidArgumentError
from workstead._fs.mounts.source import Source
from workstead._fs.mounts.urls import absolute, local_path, without_secrets
from workstead._home.bucket.marker import Place
from workstead._home.compression import decompressed
from workstead._host.directory import sync

_NOT_STORAGE = ("memory://", "workstead://")
_PART_BYTES = 16 << 20  # s3fs would hold 50 MiB of each upload


def checked_url(url: str, home: Path) -> str:
    """As it is stored. Nothing is asked of the bucket yet."""
    if without_secrets(url) != url:
        raise InvalidArgumentError("The archive's URL is stored, so it cannot hold credentials. Use the environment.")
    if not url.strip() or url.startswith(_NOT_STORAGE) or "::" in url:
        raise InvalidArgumentError(f"{url!r} cannot keep archives. Give a folder, or a URL such as s3://bucket/prefix.")
    if (path := local_path(url)) and (not os.path.isdir(path) or Path(path).resolve().is_relative_to(home)):
        raise InvalidArgumentError(f"{path} cannot keep archives. Name a folder that exists, outside the home.")
    _source(url := absolute(url).rstrip("/"))  # for an unknown protocol, or a missing package
    return url


def put(place: Place, pieces: Iterable[bytes]) -> None:
    source = _source(place.url)
    path, is_local = f"{source.root}/{place.key}", local_path(place.url) is not None
    with source.reaching():
        if is_local:
            Path(path).touch(0o600)
        with source.fs.open(path, "wb", block_size=_PART_BYTES) as file:
            for piece in pieces:
                file.write(piece)
        if is_local:
            sync(Path(path))
            sync(Path(path).parent)


def get(place: Place, sha256: str, called: str) -> Iterator[bytes]:
    """The database, and at its end an error if that is not what was put. Errors say `called`, and not the URL."""
    digest = hashlib.sha256()
    for piece in decompressed(_source(place.url).known_as(called).read(place.key), called):
        digest.update(piece)
        yield piece
    if digest.hexdigest() != sha256:
        raise FormatError(f"{called} is not what was put there. Restore that object, or a backup.")


def remove(place: Place) -> None:
    source = _source(place.url)
    with source.reaching():
        try:
            source.fs.rm_file(f"{source.root}/{place.key}")
        except FileNotFoundError:
            source.fs.info(source.root)  # it is only gone if its bucket is still there


def _source(url: str) -> Source:
    settings = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
    shared = _shared_source(url, os.getpid(), settings)
    return shared if shared.is_thread_safe else Source(url, {})


@lru_cache(maxsize=4)
def _shared_source(url: str, pid: int, settings: object) -> Source:
    """Making an S3 client costs far more than a request does."""
    return Source(url, {"use_listings_cache": False})
