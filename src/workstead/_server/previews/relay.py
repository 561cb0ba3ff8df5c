"""One exchange between a visitor and an agent's server, streamed both ways. Each connection carries only one."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import h11

from workstead._server.previews.messages import refused

_PIECE = 1 << 16

Head = h11.Response | h11.InformationalResponse
BROKEN = (OSError, h11.ProtocolError)


class Peer:
    def __init__(self, role: Any, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._start(role)
        self.reader = reader
        self.writer = writer

    def _start(self, role: Any) -> None:
        self.http = h11.Connection(role, max_incomplete_event_size=_PIECE)
        self.on_traffic: Callable[[], None] = lambda: None
        self.opening = bytearray()  # what was read until a request's head was whole

    async def read(self) -> bytes:
        data = await self._read()
        if self.http.their_state is h11.IDLE:
            self.opening += data
        self.on_traffic()
        return data

    async def _read(self) -> bytes:
        return await self.reader.read(_PIECE)

    async def receive(self) -> Any:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.read())
        return event

    async def send(self, event: h11.Event) -> None:
        await self.write(self.http.send(event) or b"")

    async def write(self, data: bytes) -> None:
        if self.writer.is_closing():  # uvloop would raise RuntimeError
            raise ConnectionResetError
        self.writer.write(data)
        await self.writer.drain()

    async def until_gone(self) -> None:
        with suppress(OSError):
            while await self._read():
                continue


async def relay(visitor: Peer, server: Peer, request: h11.Request, rewritten: Callable[[Head], Head]) -> None:
    """Returns once the answer is whole, or the visitor has left. An answer that is cut short raises."""
    switched = asyncio.Event()

    async def upward() -> None:
        is_listening = await _offer(server, request)
        while isinstance(event := await visitor.receive(), h11.Data):
            is_listening = is_listening and await _offer(server, event)
        if is_listening:
            await _offer(server, h11.EndOfMessage())
        if any(name == b"upgrade" for name, _ in request.headers):
            await switched.wait()
            await _pour(visitor, server)
        else:
            await visitor.until_gone()

    async def downward() -> None:
        while isinstance(head := await _head_from(server), h11.InformationalResponse):
            await visitor.send(rewritten(head))
            if head.status_code == 101:
                switched.set()
                return await _pour(server, visitor)
        await visitor.send(rewritten(head))
        while isinstance(event := await server.receive(), h11.Data):
            await visitor.send(event)
        return await visitor.send(h11.EndOfMessage())

    tasks = [asyncio.create_task(upward()), asyncio.create_task(downward())]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()


async def _offer(server: Peer, event: h11.Event) -> bool:
    """A server may answer without reading the whole request."""
    with suppress(*BROKEN):
        await server.send(event)
        return True
    return False


async def _head_from(server: Peer) -> Head:
    with suppress(*BROKEN):
        if isinstance(head := await server.receive(), h11.Response | h11.InformationalResponse):
            return head
    raise refused(502, "The server in the container hung up, or does not speak plain HTTP/1.")


async def _pour(source: Peer, sink: Peer) -> None:
    data = source.http.trailing_data[0] or await source.read()
    while data:
        await sink.write(data)
        data = await source.read()
