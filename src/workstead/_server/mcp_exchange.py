"""One MCP request, handed to the `mcp` package with the workspace as its token may use it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress

from fastapi import Response
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import Message, Receive, Scope, Send

from workstead import Error, aio
from workstead._server.replies import HEARTBEAT_SECONDS, failure_of
from workstead._server.visit import Visit
from workstead.integrations.mcp import Access, server_for
from workstead.integrations.mcp._server import Context


class Exchange(Response):
    def __init__(
        self, visit: Visit, body: bytes, *, read_only: bool, cancelled: asyncio.Event, new_session: str | None
    ) -> None:
        super().__init__()
        self._visit = visit
        self._unread: list[Message] = [{"type": "http.request", "body": body}]
        self._read_only = read_only
        self._cancelled = cancelled
        self._added_headers = [(b"mcp-session-id", new_session.encode())] if new_session else []

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def replaying() -> Message:
            return self._unread.pop() if self._unread else await receive()

        async def with_session(message: Message) -> None:
            if message["type"] == "http.response.start" and message["status"] == 200:
                message["headers"] = [*message["headers"], *self._added_headers]
            await send(message)

        # Its own, so that no task outlives the request. A page that rebinds a name has no token, so any Host will do.
        most = self._visit.service.settings.max_body
        transport = StreamableHTTPSessionManager(_SERVER, stateless=True, max_request_body_size=most)
        async with transport.run():
            await transport.handle_request({**scope, "exchange": self}, replaying, with_session)

    @asynccontextmanager
    async def access(self, is_exec: bool) -> AsyncIterator[Access]:
        visit = self._visit
        try:
            async with self._while_wanted(), visit.lease("read") as ws:
                granted = Access(await visit.work(lambda: aio.Workspace(ws)), self._read_only)
                # A command may take long, and the limit on runs bounds how many do.
                async with nullcontext() if is_exec else visit.service.turns.turn(visit.name.project):
                    yield granted
        except Exception as error:
            raise Error(failure_of(error, visit.service.home.path)[1].message) from None

    @asynccontextmanager
    async def _while_wanted(self) -> AsyncIterator[None]:
        """Cancels the block when the client does, or once its token is no longer in force."""
        watching = asyncio.create_task(self._until_unwanted())
        try:
            async with asyncio.timeout(None) as limit:

                def end(_: object) -> None:
                    with suppress(RuntimeError):  # the block has ended meanwhile
                        limit.reschedule(0)

                watching.add_done_callback(end)
                yield
        except TimeoutError:
            if not limit.expired():
                raise
            raise watching.result() from None
        finally:
            watching.cancel()

    async def _until_unwanted(self) -> Error:
        while not self._cancelled.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._cancelled.wait(), HEARTBEAT_SECONDS)
            try:
                self._visit.require_token_in_force()
            except Error as error:
                return error
        return Error("The call was cancelled.")


@asynccontextmanager
async def _access(context: Context) -> AsyncIterator[Access]:
    assert context.request is not None
    exchange: Exchange = context.request.scope["exchange"]
    async with exchange.access(is_exec=(context.params or {}).get("name") == "exec") as granted:
        yield granted


_SERVER = server_for(_access)
