"""What is costly to work out and depends only on content. Bounded, and shared by the whole process."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")

_MOST_LISTINGS = 8  # of whole trees and indexes
_MOST_BLOB_IDS = 200_000

_lock = threading.Lock()
_listings: OrderedDict[Hashable, Any] = OrderedDict()
blob_ids: dict[bytes, bytes] = {}  # from the store's name for some content to git's


def remembered(key: Hashable, compute: Callable[[], T]) -> T:
    """Nobody may change what this returns."""
    with _lock:
        value: T | None = _listings.pop(key, None)
    value = compute() if value is None else value
    with _lock:
        _listings[key] = value
        while len(_listings) > _MOST_LISTINGS:
            _listings.popitem(last=False)
    return value


def remember_blob_id(content: bytes, sha: bytes) -> None:
    if len(blob_ids) >= _MOST_BLOB_IDS:
        blob_ids.clear()
    blob_ids[content] = sha
