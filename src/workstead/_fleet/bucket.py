"""The bucket, with bounded waits and Workstead's own errors. Credentials come from the environment."""

import logging
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from functools import partial
from typing import IO, TYPE_CHECKING, NamedTuple, TypeVar

from obstore.exceptions import AlreadyExistsError, BaseError, NotModifiedError, PreconditionError
from obstore.store import S3Store

from workstead._audit import totals
from workstead._errors import InvalidArgumentError, UnconfirmedError

if TYPE_CHECKING:
    from obstore import ObjectMeta, PutMode

_T = TypeVar("_T")

_URL = re.compile(r"s3://([A-Za-z0-9._-]+)((?:/[A-Za-z0-9_][A-Za-z0-9._-]*)*)/?")
_BULK_SILENCE = 20.0
_PAGE = 1000  # the most keys that S3 lists, or deletes, at once
_PAUSES = (0.05, 0.1, 0.2, 0.4)
_SMALL_BYTES = 256 << 10
_PART_BYTES = 8 << 20
_MOST_PARTS = 9000  # S3 takes 10,000
_log = logging.getLogger("workstead.server")


class Found(NamedTuple):
    content: bytes
    version: str


class Listed(NamedTuple):
    key: str
    size: int
    version: str


class ChangedError(Exception):
    """The object was not as a swap expected. With `in_doubt`, the swap may have come before whatever is there now."""

    def __init__(self, found: Found | None, in_doubt: bool) -> None:
        self.found = found
        self.in_doubt = in_doubt


def unreachable() -> UnconfirmedError:
    return UnconfirmedError(
        "The fleet's bucket cannot be reached, so nothing can be acknowledged. A change that was under way may or may "
        "not have been saved: look before you repeat it."
    )


class Bucket:
    """Any thread may use it. A small request is tried again for about `patience` seconds."""

    def __init__(self, url: str, patience: float) -> None:
        if not (found := _URL.fullmatch(url)):
            # Not quoted, since it may hold a credential.
            raise InvalidArgumentError(
                "--bucket is like s3://BUCKET/PREFIX, in letters, digits, '.', '_' and '-'. Credentials and the "
                "endpoint go in AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL."
            )
        self.url = url.rstrip("/")
        self.last_cause = ""  # for the operator. It names the bucket, so no caller is told
        self._patience = patience
        self._logged_at = -float("inf")

        def store(timeout: float, silence: float, retries: int) -> S3Store:
            return S3Store(
                found[1],
                prefix=found[2].strip("/") or None,
                client_options={
                    "allow_http": os.environ.get("AWS_ALLOW_HTTP", "").lower() in ("1", "true", "yes", "on"),
                    "connect_timeout": timedelta(seconds=patience),
                    "read_timeout": timedelta(seconds=silence),
                    "timeout": timedelta(seconds=timeout),
                },
                retry_config={"max_retries": retries, "retry_timeout": timedelta(seconds=silence)},
            )

        try:
            # A swap must know of each try that had no answer, so the library repeats none of the small requests.
            self._quick, self._bulk = store(patience, patience, 0), store(86400, _BULK_SILENCE, 3)
        except (BaseError, ValueError) as error:
            raise InvalidArgumentError(f"The AWS_ variables cannot be used: {_first_line(error)}") from None

    def get(self, key: str, unless: Found | None = None) -> Found | None:
        """None if there is no such object. One that is still as in `unless` is not sent again."""

        def get() -> Found | None:
            try:
                result = self._quick.get(key, options={"if_none_match": unless.version} if unless else {})
            except FileNotFoundError:
                return None
            except NotModifiedError:
                return unless
            version = result.meta["e_tag"] or ""
            return Found(bytes(result.bytes()), version)

        return self._insisting("get", get)

    def download(self, key: str, file: IO[bytes], size: int | None = None) -> bool:
        """Into an empty file, which is then rewound. False if there is no such object."""

        def download() -> bool:
            file.seek(0)
            file.truncate()
            try:
                for piece in self._store_for(size).get(key).stream(1 << 20):
                    file.write(piece)
            except FileNotFoundError:
                return False
            file.seek(0)
            return True

        return self._insisting("get", download)

    def put(self, key: str, content: bytes) -> None:
        self._insisting("put", lambda: self._store_for(len(content)).put(key, content), len(content))

    def upload(self, key: str, file: IO[bytes]) -> None:
        size = file.seek(0, os.SEEK_END)

        def pieces() -> Iterator[bytes]:
            file.seek(0)
            return iter(lambda: file.read(1 << 20), b"")

        if size <= _PART_BYTES:
            self.put(key, b"".join(pieces()))
        else:
            part = max(_PART_BYTES, size // _MOST_PARTS)
            self._insisting("put", lambda: self._bulk.put(key, pieces(), chunk_size=part, max_concurrency=4), size)

    def swap(self, key: str, content: bytes, version: str | None) -> str:
        """Replace that version, or with None, create it. No two swaps may have the same `content`."""
        mode: PutMode = "create" if version is None else {"e_tag": version}
        tries = 0

        def swap() -> str:
            nonlocal tries
            tries += 1
            try:
                return self._store_for(len(content)).put(key, content, mode=mode)["e_tag"] or ""
            except (AlreadyExistsError, PreconditionError, FileNotFoundError) as refusal:
                found = self.get(key)
                if found and found.content == content:  # by a try whose answer was lost
                    return found.version
                if (found and found.version) == version:  # S3 also refuses one of two that merely overlap
                    raise BaseError(str(refusal)) from None
                raise ChangedError(found, tries > 1 or len(content) > _SMALL_BYTES) from None

        return self._insisting("put", swap, len(content))

    def delete(self, *keys: str) -> None:
        """One that is not there is no error."""
        for start in range(0, len(keys), _PAGE):
            self._insisting("delete", partial(self._quick.delete, keys[start : start + _PAGE]))

    def list(self, folder: str, after: str | None = None) -> Iterator[Listed]:
        """In the order of their keys."""

        def read_page() -> Sequence["ObjectMeta"]:
            return next(self._quick.list(folder, offset=after, chunk_size=_PAGE), [])

        while page := self._insisting("list", read_page):
            yield from (Listed(each["path"], each["size"], each["e_tag"] or "") for each in page)
            if len(page) < _PAGE:
                return
            after = page[-1]["path"]

    def _store_for(self, size: int | None) -> S3Store:
        return self._quick if size is not None and size <= _SMALL_BYTES else self._bulk

    def _insisting(self, verb: str, request: Callable[[], _T], sent: int = 0) -> _T:
        give_up, pauses = time.monotonic() + self._patience, iter(_PAUSES)
        while True:
            totals.count(f"bucket.{verb}", 1)
            totals.count("bucket_sent_bytes", sent)
            try:
                return request()
            except (BaseError, FileNotFoundError) as error:  # the second is for a missing bucket
                self.last_cause = _first_line(error)
                totals.count("bucket_failures", 1)
            if (pause := next(pauses, None)) is None or time.monotonic() >= give_up:
                if time.monotonic() - self._logged_at > 10:
                    self._logged_at = time.monotonic()
                    _log.info("The bucket cannot be reached: %s", self.last_cause)
                raise unreachable()
            time.sleep(pause)


def _first_line(error: Exception) -> str:
    return " ".join(str(error).partition("\n\nDebug source")[0].split())[:600]
