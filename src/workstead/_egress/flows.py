"""Carry bytes between two wires, both ways on one thread, holding only a piece at a time."""

import select
import sys
import time
from collections.abc import Callable, Generator, Iterator

from workstead._egress import limits
from workstead._egress.wire import Wire, wait_for

Pieces = Iterator[bytes | None]  # None while there is nothing to read


class Flow:
    """One direction. `pieces` reads the source, and is asked for more only once the sink has taken the last."""

    def __init__(self, source: Wire, pieces: Pieces, sink: Wire, *, may_fail: bool = False) -> None:
        """With `may_fail`, a sink that takes no more only ends this flow: it may have answered already."""
        self.done = False
        self.failed = False
        self._source = source
        self._pieces = pieces
        self._sink = sink
        self._may_fail = may_fail

    def advance(self) -> tuple[Wire, int] | None:
        """What it is waiting for, unless it got somewhere."""
        try:
            if not self._sink.flush():
                return self._sink, select.POLLOUT
        except ConnectionError:
            if not self._may_fail:
                raise
            self.done = self.failed = True
            return None
        try:
            piece = next(self._pieces)
        except StopIteration:
            self.done = True
            return None
        if piece is None:
            return self._source, select.POLLIN
        self._sink.write(piece)
        return None


def carry(client: Wire, flows: list[Flow], finished: Callable[[], bool]) -> None:
    """Both ways at once, since a server may answer while the request is still coming."""
    active = time.monotonic()
    while not finished():
        client.check()
        waits = [flow.advance() for flow in flows if not flow.done]
        events: dict[Wire, int] = {}
        for wire, mask in filter(None, waits):
            events[wire] = events.get(wire, 0) | mask
        if None in waits or wait_for(events):
            active = time.monotonic()
        elif time.monotonic() - active > (limits.HUNG_UP_SECONDS if client.has_hung_up() else limits.IDLE_SECONDS):
            raise TimeoutError


def raw(source: Wire) -> Pieces:
    while (data := source.read()) != b"":
        yield data


def unchanged(source: Wire, sink: Wire, size: int = sys.maxsize) -> Generator[bytes | None, None, int]:
    """Hands up to `size` bytes straight to the sink. Returns how many the source fell short by."""
    while size and (moved := sink.take_from(source, size)) != 0:
        size -= moved or 0
        yield None if moved is None else b""
    return size


def join(client: Wire, server: Wire, rewrite: Callable[[Pieces], Pieces] | None = None) -> None:
    """Carry bytes until both have finished. `rewrite` gets the server's."""

    def then_end(pieces: Pieces, sink: Wire) -> Pieces:
        yield from pieces
        sink.end_writing()

    outward = Flow(client, then_end(unchanged(client, server), server), server, may_fail=True)
    inward = Flow(server, then_end(rewrite(raw(server)) if rewrite else unchanged(server, client), client), client)
    carry(client, [outward, inward], lambda: outward.done and inward.done)
