"""A node's home: the layout of any other, where nothing counts until the bucket has it."""

import itertools
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

from workstead._audit import totals
from workstead._egress.grants import forget_values
from workstead._errors import BusyError, Error, FormatError, UnconfirmedError
from workstead._fleet import heads, layers
from workstead._fleet.bucket import Bucket, ChangedError
from workstead._fleet.companions import Companions
from workstead._fleet.heads import Seen
from workstead._fleet.holdings import Holding, Holdings
from workstead._fleet.members import Members
from workstead._fleet.replica import Replica
from workstead._fleet.shelf import BucketShelf
from workstead._fleet.tenure import Tenure
from workstead._fs.last_use import LEFT_RUNNING
from workstead._fs.scratch import Scratch
from workstead._home.layout import OPEN_LOCK, Layout, no_workspace
from workstead._home.links import Links
from workstead._home.names import Name, is_valid_part
from workstead._home.sandboxes import KILLED, LIVING, sandbox_key
from workstead._home.templates import Templates
from workstead._host.directory import make_private
from workstead._host.locks import FileLock
from workstead._runtime.losses import Note

_MOVED = "This workspace has moved to another machine. /tmp is empty, and no earlier process or kernel is running."
_CLAIM_SECONDS = 5.0  # for a name that another node holds only to look at its log


class Cache(Layout):
    shelf: BucketShelf

    def __init__(self, path: Path, bucket: Bucket, members: Members) -> None:
        super().__init__(path)
        self.shelf = BucketShelf(self.path, bucket)
        self.bucket = bucket
        self.holdings = Holdings()
        self._members = members

    def attach(self, name: Name, seen: Seen, *, to_delete: bool = False) -> Holding | None:
        """Claim it and download it. None if its head is no longer as it was seen, or it has another owner."""
        with self.holdings.changing(name), Templates(self).hold_layers():
            if holding := self.holdings.get(name):
                return holding
            if (owner := seen.head.owner) not in (None, self._members.id) and self._members.find(str(owner)):
                return None
            began = time.perf_counter()
            try:
                replica = Replica(self, tenure := Tenure(self.bucket, self._members.lease, name, seen))
            except ChangedError:
                return None
            holding = Holding(replica)
            try:
                (self._download_or_salvage if to_delete else self._download)(holding, seen)
            except BaseException:
                with suppress(OSError, Error):  # another node may have the room that this one lacks
                    tenure.commit(tenure.head._replace(owner=None))
                raise
            self.holdings.add(holding)
            totals.time("fleet_attach", time.perf_counter() - began)
            totals.count("takeovers", bool(owner))
            return holding

    def detach(self, holding: Holding) -> None:
        """Once it is barred and closed: give it up, and take it off this disk."""
        name, tenure = holding.name, holding.tenure
        with ExitStack() as stack:
            with suppress(FileNotFoundError):  # the wait is for those who only inspect it
                stack.enter_context(FileLock(self.folder(name) / OPEN_LOCK)).acquire()
            try:
                # If this fails the head still names this node, which claims it again when it is next asked for.
                with suppress(OSError, Error):
                    holding.replica.send_files(release=self._farewell(name) if tenure.head.exists else {})
                tenure.end()
                self._clear(name)
            finally:
                self.holdings.remove(holding)

    def share_layer(self, digest: str) -> None:
        layers.share(self, self.bucket, digest)

    def fetch_layers(self, digests: Sequence[str]) -> None:
        for digest in digests:
            layers.fetch(self, self.bucket, digest)

    def share_files_of(self, name: Name) -> None:
        self._replica(name).send_files()

    def exists(self, name: Name) -> bool:
        return heads.read(self.bucket, name).head.exists

    def page(self, project: str | None, after: Name | None, limit: int, containing: str = "") -> list[Name]:
        names = heads.names(self.bucket, project, after) if project is None or is_valid_part(project) else ()
        return list(itertools.islice((name for name in names if containing.lower() in str(name).lower()), limit))

    def create(self, name: Name, write_database: Callable[[Path], None]) -> bool:
        def write_and_send(path: Path) -> None:
            write_database(path)
            self._replica(name).begin(path)

        with self._claimed(name) as holding, self.holdings.changing(name):
            if holding is None or holding.tenure.head.exists:
                return False
            try:
                return super().create(name, write_and_send)
            except BaseException:
                holding.tenure.end()  # the bucket may have it, and this disk not
                raise

    def hold(self, name: Name, *, alone: bool = False) -> FileLock:
        if self.holdings.get(name) is None:
            raise no_workspace(name)
        return super().hold(name, alone=alone)

    def follower_of(self, name: Name) -> Replica:
        return self._replica(name)

    def remove(self, name: Name) -> None:
        (replica := self._replica(name)).finish()
        try:
            super().remove(name)
        except BaseException:
            replica.tenure.end()
            raise
        if holding := self.holdings.get(name):
            self.holdings.touch(holding)
        with suppress(UnconfirmedError), self.holdings.changing(name):  # it is deleted, in any case
            if replica.companions.has_sandbox:
                self.bucket.delete(sandbox_key(name, LIVING), sandbox_key(name, KILLED))

    def _replica(self, name: Name) -> Replica:
        if (holding := self.holdings.get(name)) is None:
            raise no_workspace(name)
        return holding.replica

    @contextmanager
    def _claimed(self, name: Name) -> Iterator[Holding | None]:
        """For a name that no request was routed by, such as a fork's. None if it exists elsewhere."""
        give_up = time.monotonic() + _CLAIM_SECONDS
        while time.monotonic() < give_up:
            if (holding := self.holdings.get(name)) is None:
                if (seen := heads.read(self.bucket, name)).head.exists:
                    yield None
                    return
                holding = self.attach(name, seen)
            if holding:
                with self.holdings.using(holding) as is_had:
                    if is_had:
                        yield holding
                        return
            time.sleep(0.1)
        raise BusyError(f"The name {name} is in use on another node. Try again shortly.")

    def _download(self, holding: Holding, seen: Seen) -> None:
        name, replica, head = holding.name, holding.replica, seen.head
        self._clear(name)
        if not head.exists:
            replica.restore(None)
            return
        self.fetch_layers(head.summary["layers"])
        # Or the sweep of expired links could take one that is half written.
        with Links(self, name).locked() if head.summary["has_files"] else nullcontext():
            if not super().create(name, replica.restore):
                raise FormatError(f"This node's cache has a stray copy of {name}. Restart the node.")
        used = head.summary.get("used", time.time())  # after a crash nobody knows, so its ttl starts again
        (lock := self.folder(name) / OPEN_LOCK).touch(0o600)
        os.utime(lock, (used, used))
        if head.summary.get("leaves_things", True):
            Note(self.folder(name), _MOVED).deliver()

    def _download_or_salvage(self, holding: Holding, seen: Seen) -> None:
        """One that is damaged gets as much of its audit log as can be read, and a folder with no database."""
        try:
            self._download(holding, seen)
        except FormatError:
            self._clear(holding.name)
            with suppress(FormatError):
                holding.replica.restore(None)
            make_private(self.folder(holding.name))
            holding.is_damaged = True

    def _farewell(self, name: Name) -> dict[str, object]:
        folder = self.folder(name)
        things = (path for each in (Scratch(folder).directory, folder / LEFT_RUNNING) for path in each.glob("*"))
        return {"used": self.last_opened(name), "leaves_things": any(things)}

    def _clear(self, name: Name) -> None:
        if self.folder(name).exists():
            self.discard(self.folder(name))
        Companions(self.path, name).remove()
        forget_values(self.folder(name))  # another node may be granted other values
