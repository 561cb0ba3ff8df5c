"""Read a run's output on the event loop, with no thread of its own."""

import asyncio
import re
from collections.abc import AsyncGenerator
from contextlib import suppress

from workstead._errors import InvalidArgumentError, NotFoundError
from workstead._runtime.output import Reader
from workstead._runtime.result import OutputEvent
from workstead._server import replies
from workstead._server.runs import Kept, on_the_loop
from workstead._server.visit import Visit

_PATIENCE_SECONDS = 60  # how long a flood waits for a client that is connected but has stopped reading


class Follower:
    def __init__(self, place: str | None = None) -> None:
        if not (match := re.fullmatch(r"(\d{1,18})-(\d{1,18})", place or "0-0")):
            raise InvalidArgumentError("Last-Event-ID is the id of an `output` event, such as 120-0.")
        self._news = asyncio.Event()
        self._reader = Reader(int(match[1]), int(match[2]), on_the_loop(self._news.set), _PATIENCE_SECONDS)
        self._has_joined = False

    @classmethod
    def from_now(cls, kept: Kept) -> "Follower":
        buffers = kept.run._output._buffers
        return cls(f"{buffers['stdout'].total}-{buffers['stderr'].total}")

    @property
    def place(self) -> str:
        return f"{self._reader.offsets['stdout']}-{self._reader.offsets['stderr']}"

    def join(self, kept: Kept) -> None:
        if not self._has_joined:
            kept.run._output.join(self._reader)
            self._has_joined = True

    async def follow(self, visit: Visit, kept: Kept) -> AsyncGenerator[OutputEvent | None, None]:
        """Until the run has ended. None comes first, and then now and again while it is quiet."""
        if kept.occupant is None and self.place != "0-0" and kept.run.result(0).truncated:
            raise NotFoundError("The rest of this run's output is no longer held. Its result has the start and end.")
        self.join(kept)
        loop = asyncio.get_running_loop()
        try:
            yield None
            due = loop.time() + replies.HEARTBEAT_SECONDS
            while True:
                self._news.clear()
                has_ended = kept.run.done
                if event := kept.run._output.next(self._reader, wait=False):
                    yield event
                    await asyncio.sleep(0)  # a flood must not keep the loop to itself
                elif has_ended:
                    return
                else:
                    with suppress(TimeoutError):
                        async with asyncio.timeout_at(due):
                            await self._news.wait()
                if loop.time() >= due:
                    visit.require_token_in_force()
                    due = loop.time() + replies.HEARTBEAT_SECONDS
                    yield None
        finally:
            kept.run._output.leave(self._reader)
