"""Nodes of a fleet, on moto's server, which notes every request that it gets."""

import secrets
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.serving import Connection, Server, serving
from tests.fleet.bucket import Bucket, Request, running_bucket

_QUIET_SECONDS = 0.8  # longer than audit records wait


class Fleet:
    def __init__(self, bucket: Bucket, scratch: Path, stack: ExitStack) -> None:
        self.bucket, self._scratch, self._stack = bucket, scratch, stack
        self._token = secrets.token_hex(16)

    def start(self, *flags: str) -> Server:
        name = f"node{secrets.token_hex(4)}"
        env = self.bucket.settings(name) | {"WORKSTEAD_TOKEN": self._token}
        node = self._stack.enter_context(serving(self._scratch / name, "--bucket", self.bucket.url, *flags, env=env))
        Connection(node).send("PUT", f"warm/{name}")
        return node

    def since(self, mark: int) -> list[Request]:
        """The requests so far, less those for leases, which go on in any case."""
        return [each for each in self.bucket.requests[mark:] if not each.is_for_leases]

    def quiet(self) -> int:
        """Waits until nothing more is on its way, and gives a mark for `since`."""
        while True:
            mark = len(self.bucket.requests)
            time.sleep(_QUIET_SECONDS)
            if not self.since(mark):
                return len(self.bucket.requests)


@contextmanager
def running_fleet(scratch: Path) -> Iterator[Fleet]:
    with running_bucket() as bucket, ExitStack() as stack:
        yield Fleet(bucket, scratch, stack)
