"""The other nodes, as their leases show them. A lease that stays unchanged for its length is ended.

That is timed on this node's own clock, so no two clocks are ever compared.
"""

import logging
import random
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass

from workstead._errors import UnconfirmedError
from workstead._fleet.bucket import Bucket, ChangedError
from workstead._fleet.lease import NODES, Lease, Member, end, member_in

NOTICES = f"{NODES}/notices/"  # each names a key that is to go. Every node lists the leases anyway
NOTICE_SECONDS = 120.0
_BEATS_A_LEASE = 4
_LONGEST_BEAT = 5.0
_log = logging.getLogger("workstead.server")


@dataclass
class _Seen:
    member: Member
    read: str  # the version that `member` is of
    version: str  # the newest that is known
    since: float


class Members:
    def __init__(self, bucket: Bucket, lease: Lease, load: Callable[[], int]) -> None:
        self.lease = lease
        self.draining = False
        self.on_beat: Callable[[list[str] | None], None] = lambda notices: None  # None if some may have been missed
        self._bucket = bucket
        self._load = load
        self._seen: dict[str, _Seen] = {}
        self._notices: dict[str, float] = {}
        self._listed_at = time.monotonic()
        self._wake = threading.Event()
        self._is_leaving = False
        self._thread = threading.Thread(target=self._keep_beating, name="workstead-lease", daemon=True)

    @property
    def id(self) -> str:
        return self.lease.member.id

    @property
    def beat(self) -> float:
        return min(self.lease.member.lease / _BEATS_A_LEASE, _LONGEST_BEAT)

    def join(self, patience: float) -> None:
        give_up = time.monotonic() + patience
        while True:
            try:
                self._beat()
                break
            except UnconfirmedError:
                if time.monotonic() > give_up:
                    raise
        self._thread.start()

    def announce_drain(self) -> None:
        self.draining = True
        self._wake.set()

    def leave(self) -> None:
        """Whatever still names this node is free at once. Call it when nothing is served any more."""
        self._is_leaving = True
        self._wake.set()
        self._thread.join()
        with suppress(UnconfirmedError):  # then it runs out
            self.lease.give_up()

    def known(self, id: str) -> Member | None:
        """Without a request."""
        return seen.member if (seen := self._seen.get(id)) else None

    def ids(self) -> list[str]:
        return list(self._seen)

    def find(self, id: str) -> Member | None:
        """None if its lease has ended, which is for good."""
        return self.known(id) or self.read(id)

    def all(self) -> list[Member]:
        """As the bucket has them now."""
        ids = (each.key.removeprefix(f"{NODES}/") for each in self._bucket.list(NODES))
        return [member for id in ids if "/" not in id and id != self.id and (member := self.read(id))]

    def better_placed(self, avoid: Collection[str]) -> Member | None:
        """A node that should take a workspace in this one's place: the lighter of two, if that is clearly lighter."""
        random.shuffle(ids := [id for id in self.ids() if id not in avoid])
        drawn: list[Member] = []
        while ids and len(drawn) < 2:
            seen = self._seen.get(id := ids.pop())
            if (member := seen.member if seen and seen.read == seen.version else self.read(id)) and not member.draining:
                drawn.append(member)
        best = min(drawn, key=lambda member: member.workspaces, default=None)
        if best is None or not (self.draining or self._load() > best.workspaces * 1.25 + 2):
            return None
        if seen := self._seen.get(best.id):  # or a burst would all go to it before its next renewal
            seen.member = best._replace(workspaces=best.workspaces + 1)
        return best

    def read(self, id: str) -> Member | None:
        """As `find`, but it always asks the bucket."""
        found = self._bucket.get(f"{NODES}/{id}")
        if not (found and (member := member_in(found))):
            self._seen.pop(id, None)
            return None
        seen = self._seen.setdefault(id, _Seen(member, found.version, found.version, time.monotonic()))
        seen.member, seen.read = member, found.version
        return member

    def _keep_beating(self) -> None:
        due = time.monotonic() + self.beat
        while self._wake.wait(max(0, due - time.monotonic())) or not self._is_leaving:
            self._wake.clear()
            if self._is_leaving:
                return
            due = time.monotonic() + self.beat
            try:
                self._beat()
            except UnconfirmedError:
                continue
            except Exception:
                _log.exception("The leases could not be kept up.")

    def _beat(self) -> None:
        id, had_lapsed = self.id, not self.lease.is_in_force
        self.lease.renew(self._load(), self.draining)
        if self.id != id:
            _log.warning("The other nodes took this one for dead. It starts afresh, as %s.", self.id)
        if had_lapsed:  # the bucket may have been away for all of them, so each gets a whole lease to come back
            for seen in list(self._seen.values()):
                seen.since = time.monotonic()
        earlier = self.ids()
        listed = {each.key: each.version for each in self._bucket.list(NODES) if each.key != f"{NODES}/{self.id}"}
        for id in earlier:
            if f"{NODES}/{id}" not in listed:
                self._seen.pop(id, None)
        try:
            for key, version in listed.items():
                if not key.startswith(NOTICES):
                    self._watch(key.removeprefix(f"{NODES}/"), version)
        finally:
            self._heed([key for key in listed if key.startswith(NOTICES)])

    def _watch(self, id: str, version: str) -> None:
        if (seen := self._seen.get(id)) is None:
            if self.read(id) is None:  # whoever ended it died before removing it
                self._bucket.delete(f"{NODES}/{id}")
        elif seen.version != version:
            seen.version, seen.since = version, time.monotonic()
        elif time.monotonic() - seen.since >= seen.member.lease:
            with suppress(ChangedError):
                end(self._bucket, id, version)
                _log.warning("The node %s did not renew its lease. Its workspaces are free.", id)
            self.read(id)

    def _heed(self, keys: list[str]) -> None:
        now, before = time.monotonic(), self._listed_at
        self._notices = {key: self._notices.get(key, now) for key in keys}
        self.on_beat([key.removeprefix(NOTICES) for key in keys] if now - before < NOTICE_SECONDS / 2 else None)
        self._listed_at = now
        old = [key for key, since in self._notices.items() if now - since > NOTICE_SECONDS]
        self._bucket.delete(*(key.removeprefix(NOTICES) for key in old))
        self._bucket.delete(*old)
