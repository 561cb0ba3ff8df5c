"""One connection between two nodes, which carries one request at a time as msgpack frames."""

import asyncio
import socket
from contextlib import suppress
from typing import Any

import msgpack

_PIECE = 1 << 18
# Only for a peer that is cut off from this node and not from the bucket. Any other is noticed by its lease.
_LIVENESS = (("TCP_KEEPIDLE", 10), ("TCP_KEEPINTVL", 5), ("TCP_KEEPCNT", 4))
_UNANSWERED_MILLISECONDS = 60_000


class CutError(ConnectionError):
    """The other node has gone."""


class Line:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, peer: str = "") -> None:
        """`peer` is the id of the node that was dialled."""
        self.peer = peer
        self.is_idle = False
        self._reader = reader
        self._writer = writer
        self._frames = msgpack.Unpacker(use_list=False, max_buffer_size=0, unicode_errors="surrogatepass")
        self._reading = asyncio.Lock()
        options = [*_LIVENESS, *[("TCP_USER_TIMEOUT", _UNANSWERED_MILLISECONDS)] * bool(peer)]
        with suppress(OSError, AttributeError):
            (raw := writer.get_extra_info("socket")).setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for name, value in options:
                raw.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)

    @property
    def is_cut(self) -> bool:
        return self._writer.is_closing() or self._reader.at_eof()

    async def send(self, *frame: Any) -> None:
        if self._writer.is_closing():
            raise CutError
        try:
            self._writer.write(msgpack.packb(frame, unicode_errors="surrogatepass"))
            await self._writer.drain()
        except OSError:
            raise CutError from None

    async def receive(self) -> tuple[Any, ...]:
        """Cancelling it loses nothing."""
        async with self._reading:
            while (frame := next(self._frames, None)) is None:
                try:
                    piece = await self._reader.read(_PIECE)
                except OSError:
                    piece = b""
                if not piece:
                    raise CutError
                self._frames.feed(piece)
            return tuple(frame)

    def cut(self) -> None:
        self._writer.transport.abort()
