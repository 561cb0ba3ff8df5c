"""Publishing with no server: the copy goes to an S3 bucket, and the link is presigned."""

import hashlib
import hmac
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from workstead._audit.warn import warn
from workstead._errors import Error, InvalidArgumentError
from workstead._fs.mounts.source import Source
from workstead._fs.mounts.urls import public_options, without_secrets
from workstead._home.links import RECEIPT, Links
from workstead._home.names import Name
from workstead._home.publishing import Copy, disposition, media_type

_URL = re.compile(r"s3://[\w.-]+(/[^?#]*)?")
_CALLED = "The bucket for links"  # an agent may read the error
# A bucket sends no content security policy, so only what cannot hold a script is shown in place.
_INERT = re.compile(r"application/(pdf|json)|text/plain;.*|image/(png|jpeg|gif|webp)|(audio|video)/[\w.-]+")


class Bucket:
    """An `Outlet`."""

    def __init__(self, url: str, options: Mapping[str, Any] | None) -> None:
        if not isinstance(url, str) or not _URL.fullmatch(url):
            raise InvalidArgumentError(
                f"publish_to and $WORKSTEAD_PUBLISH_TO take s3://BUCKET/PREFIX, not {without_secrets(str(url))!r:.120}."
            )
        if not isinstance(options or {}, Mapping):
            raise InvalidArgumentError("publish_options is a dict of s3fs's options, such as endpoint_url.")
        self._url = url.rstrip("/")
        self._options = dict(options or {})
        # The older kind of signature, which botocore presigns with by default, is refused by most regions.
        self._options["config_kwargs"] = {"signature_version": "s3v4", **self._options.get("config_kwargs", {})}

    def entry_for(self, digest: str) -> str:
        return hashlib.sha256(f"{self._url} {digest}".encode()).hexdigest() + RECEIPT

    def hand_out(self, links: Links, copy: Copy, keep_until: float) -> str:
        # Named with the key, or the same bytes in a later workspace of this name would revive the link.
        url = f"{self._url}/{links.name}/{hmac.digest(links.key(), copy.digest.encode(), 'sha256').hex()}"
        target, kind = Source(url, self._options, _CALLED), media_type(copy.filename)
        with target.reaching():
            link: str = target.fs.url(
                target.root,
                copy.seconds,
                ResponseContentType=kind,
                ResponseContentDisposition=disposition(copy.filename, inline=bool(_INERT.fullmatch(kind))),
            )
            options = public_options(self._options)
            if "endpoint_url" not in options.get("client_kwargs", {}):
                options["endpoint_url"] = target.fs.s3.meta.endpoint_url  # the environment may say otherwise later
            target.fs.put_file(os.fspath(copy.draft), target.root, ContentType="application/octet-stream")
        _options_by_bucket[self._url] = self._options
        receipt = copy.draft.with_name("receipt")
        receipt.write_text(json.dumps({"bucket": self._url, "url": url, "size": copy.size, "options": options}))
        links.keep(receipt, self.entry_for(copy.digest), keep_until)
        return link


_options_by_bucket: dict[str, Mapping[str, Any]] = {}  # credentials are never stored, so only this process has them


def read_receipt(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return {}


def remove_copy(path: Path, name: Name) -> None:
    """A bucket that cannot be reached must not keep a workspace from being deleted."""
    if not (receipt := read_receipt(path)):
        return
    try:
        target = Source(receipt["url"], _options_by_bucket.get(receipt["bucket"], receipt["options"]))
        with target.reaching():
            target.fs.rm_file(target.root)
    except Error as error:
        warn(f"A file that {name} published is still in its bucket, and its links work until they expire. {error}")
