"""One node's ownership of one workspace, for one epoch.

Claiming swaps the head, and so does every commit. So once another node has claimed it, no commit of this one's can
succeed, whatever this one believes about the time.
"""

import itertools
import os
from collections.abc import Callable

from workstead._audit import totals
from workstead._errors import UnconfirmedError
from workstead._fleet import heads
from workstead._fleet.bucket import Bucket, ChangedError, unreachable
from workstead._fleet.heads import Head, Seen
from workstead._fleet.lease import Lease
from workstead._home.names import Name


class Tenure:
    """One caller at a time may `commit`."""

    def __init__(self, bucket: Bucket, lease: Lease, name: Name, seen: Seen) -> None:
        """Claims it. Raises `ChangedError` if the head is no longer as it was seen."""
        self.bucket = bucket
        self.name = name
        self.node = lease.member.id
        self.on_loss: Callable[[], None] = lambda: None
        self._lease = lease
        self._is_over = False
        summary = {key: value for key, value in seen.head.summary.items() if key not in ("used", "leaves_things")}
        self.head = seen.head._replace(epoch=seen.head.epoch + 1, owner=self.node, summary=summary)
        self._version = bucket.swap(heads.key_of(name), self.head.encoded(), seen.version)
        self._writer, self._numbers = self.new_part(), itertools.count()

    @property
    def is_over(self) -> bool:
        return self._is_over or self._lease.member.id != self.node

    def require_in_force(self) -> None:
        """Only so as to fail early."""
        if self.is_over:
            raise self._lost()
        if not self._lease.is_in_force:
            raise unreachable()

    def key_of(self, part: str) -> str:
        return f"{heads.folder_of(self.name)}/{part}"

    def new_part(self) -> str:
        """No name is used twice, so an upload that arrives late can overwrite nothing that matters."""
        return f"{self.head.epoch}-{os.urandom(5).hex()}"

    def next_part(self) -> str:
        """Numbered, so that the head can name many in a few bytes."""
        return f"{self._writer}-{next(self._numbers)}"

    def commit(self, head: Head) -> None:
        self.require_in_force()
        while True:
            try:
                self._version = self.bucket.swap(heads.key_of(self.name), head.encoded(), self._version)
                break
            except ChangedError as changed:
                found, version = heads.decoded(self.name, changed.found)
                if version is None or (found.epoch, found.owner) != (self.head.epoch, self.node):
                    totals.count("fenced", 1)
                    self.end()
                    raise self._lost() from None
                # A commit that was reported as failed has arrived. Nobody here has seen it, so it is overwritten.
                self._version = version
        self.head = head

    def end(self) -> None:
        self._is_over = True
        self.on_loss()

    def _lost(self) -> UnconfirmedError:
        return UnconfirmedError(
            f"{self.name} has passed to another node, so this one can acknowledge nothing. A change that was under way "
            "may or may not have been saved: look before you repeat it.",
            "owner_lost",
        )
