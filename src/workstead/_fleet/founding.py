"""What a node does before it joins: prove the bucket, and get the fleet's name and key."""

import json
import os
from contextlib import suppress
from typing import NamedTuple

from workstead._errors import FormatError, UnavailableError, UnconfirmedError
from workstead._fleet.bucket import Bucket, ChangedError
from workstead._fleet.trust import new_identity

FORMAT = 1
_CHARTER = "fleet.json"


class Charter(NamedTuple):
    id: str
    identity: str  # the key and certificate that every node shows


def enter(bucket: Bucket) -> Charter:
    try:
        if flaw := _flaw_of(bucket):
            raise UnavailableError(
                f"{bucket.url} {flaw}, so two nodes could own one workspace. Use a bucket whose conditional writes "
                "(If-Match and If-None-Match) work."
            )
        return _charter(bucket)
    except UnconfirmedError:
        raise UnavailableError(
            f"{bucket.url} cannot be used: {bucket.last_cause.rstrip('.')}. Check that it exists, and the AWS_ "
            "variables. An http:// endpoint needs AWS_ALLOW_HTTP=true."
        ) from None


def _flaw_of(bucket: Bucket) -> str | None:
    """Each of these is relied on."""
    key = f"probes/{os.urandom(8).hex()}"

    def accepts(version: str | None) -> bool:
        with suppress(ChangedError):
            bucket.swap(key, os.urandom(16), version)
            return True
        return False

    first = bucket.swap(key, os.urandom(16), None)
    try:
        if not first:
            return "gives objects no ETag"
        if accepts(None):
            return "let an object be created twice"
        second = bucket.swap(key, content := os.urandom(16), first)
        if accepts(first):
            return "let an object be replaced by someone who had seen only an older version"
        if bucket.get(key) != (content, second) or (key, 16, second) not in [*bucket.list("probes")]:
            return "does not show an object as it was just written"
        bucket.delete(key)
        return "let an object be replaced that was no longer there" if accepts(second) else None
    except ChangedError:
        return "refused to replace an object that had not changed"
    finally:
        bucket.delete(key)


def _charter(bucket: Bucket) -> Charter:
    if (found := bucket.get(_CHARTER)) is None:
        new = Charter(os.urandom(8).hex(), new_identity())
        with suppress(ChangedError):  # another node was first
            bucket.swap(_CHARTER, json.dumps({"format": FORMAT, **new._asdict()}).encode(), None)
        found = bucket.get(_CHARTER)
    try:
        saved = json.loads(found.content if found else b"")
        if saved["format"] > FORMAT:
            raise FormatError(f"{bucket.url} has format version {saved['format']}. Upgrade Workstead to join it.")
        return Charter(bytes.fromhex(saved["id"]).hex(), saved["identity"])
    except (ValueError, KeyError, TypeError):
        raise FormatError(f"{bucket.url}/{_CHARTER} is damaged or not Workstead's. Choose another prefix.") from None
