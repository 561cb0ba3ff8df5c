"""A node's own lease: one object that it keeps replacing. It covers all the workspaces that name the node.

No write depends on it. It decides when others may take over, and so until when this node may answer reads.
"""

import json
import os
import time
from typing import NamedTuple

from workstead._fleet.bucket import Bucket, ChangedError, Found

NODES = "nodes"
_TRUSTED_SHARE = 0.9  # two machines' clocks do not run at quite one rate


class Member(NamedTuple):
    id: str
    host: str
    port: int
    lease: float
    workspaces: int = 0  # those that are open
    draining: bool = False


def member_in(found: Found | None) -> Member | None:
    """None if its lease has ended."""
    saved = json.loads(found.content) if found else {}
    return Member(**{field: saved[field] for field in Member._fields}) if "id" in saved else None


def end(bucket: Bucket, id: str, version: str) -> None:
    """Raises `ChangedError` if it was renewed since that version."""
    bucket.swap(f"{NODES}/{id}", json.dumps({"nonce": os.urandom(8).hex()}).encode(), version)
    bucket.delete(f"{NODES}/{id}")


class Lease:
    def __init__(self, bucket: Bucket, host: str, port: int, seconds: float) -> None:
        self._bucket = bucket
        self.member = Member(os.urandom(6).hex(), host, port, seconds)
        self._version: str | None = None
        self._until = 0.0

    @property
    def is_in_force(self) -> bool:
        return _now() < self._until

    def renew(self, workspaces: int, draining: bool) -> None:
        """If the others have ended it, this begins another, under a new id that no workspace names."""
        while True:
            began, member = _now(), self.member._replace(workspaces=workspaces, draining=draining)
            content = json.dumps({"nonce": os.urandom(8).hex(), **member._asdict()}).encode()
            try:
                self._version = self._bucket.swap(f"{NODES}/{member.id}", content, self._version)
            except ChangedError as changed:
                if changed.found and member_in(changed.found):  # by a renewal whose answer was lost
                    self._version = changed.found.version
                else:
                    self._until, self._version = 0.0, None
                    self.member = member._replace(id=os.urandom(6).hex())
            else:
                self.member, self._until = member, began + _TRUSTED_SHARE * member.lease
                return

    def give_up(self) -> None:
        self._until = 0.0
        self._bucket.delete(f"{NODES}/{self.member.id}")


def _now() -> float:
    """Unlike `monotonic`, it goes on while the machine is suspended."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))
