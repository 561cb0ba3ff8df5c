"""One request's caller, and its way to the workspace that the path names."""

import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from contextvars import copy_context
from functools import partial
from typing import Annotated, Any, TypeVar
from urllib.parse import unquote

from fastapi import APIRouter, Depends, Path
from pydantic import BaseModel, ConfigDict
from starlette.requests import HTTPConnection

from workstead._home.names import Name
from workstead._server.headers import header
from workstead._server.hosted import Hosted, Occupant
from workstead._server.service import Service
from workstead._server.signing import reached_at
from workstead._server.tokens import require, require_reach
from workstead._wire.calls import Need
from workstead._wire.failures import refusal
from workstead._wire.tokens import Token

_T = TypeVar("_T")
_U = TypeVar("_U")

WORKSPACE = "/v1/workspaces/{project}/{name}"
_TRUSTED_SECONDS = 1.0  # for how long a request that is still going does without a new look at its token
NamePart = Annotated[str, Path(json_schema_extra={"pattern": "^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$"})]


class Body(BaseModel):
    """A misspelt field is an error, and not an option that silently does nothing."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class _OutdatedError(Exception):
    pass


class Caller:
    def __init__(self, connection: HTTPConnection) -> None:
        self.service: Service = connection.app.state.service
        self.token: Token = connection.scope["token"]
        self.handle: str = connection.scope["handle"]
        self._recognised_at: float = connection.scope["recognised_at"]
        self.require_token_in_force()  # its body may have been slow to come
        _refuse_unknown_parameters(connection)

    def require(self, need: Need) -> None:
        require(self.token, need)

    def require_token_in_force(self) -> None:
        """For a request that may have outlasted it."""
        if (now := time.monotonic()) - self._recognised_at >= _TRUSTED_SECONDS:
            self.service.tokens.with_handle(self.handle)
            self._recognised_at = now

    def project(self, asked: str | None) -> str | None:
        """The project that a listing is held to."""
        if asked is not None and self.token.project is not None:
            require_reach(self.token, asked, self.token.workspace)
        return asked or self.token.project


class Visit(Caller):
    """The gatekeeper has checked that the token reaches the workspace."""

    def __init__(self, connection: HTTPConnection, name: Name) -> None:
        super().__init__(connection)
        token, actor = self.token, header(connection.scope, b"workstead-actor")
        if actor and not token.admin:
            raise refusal("forbidden", "An agent's steps are recorded under its token's name. Give no actor.")
        self.name = name
        if self.service.settings.url is None:
            reached_at.set(f"{connection.scope['scheme']}://{header(connection.scope, b'host')}")
        self.occupant = Occupant(unquote(actor) if actor else token.name, () if token.read_only else token.backends)

    def lease(self, need: Need, **options: Any) -> AbstractAsyncContextManager[Hosted]:
        self.require(need)
        return self.service.lease(self.name, self.occupant, **options)

    async def work(self, work: Callable[[], _T]) -> _T:
        """On a thread, in the project's turn, if the token is still in force by then."""
        async with self.service.turns.turn(self.name.project):
            self.require_token_in_force()
            return await self.service.turns.at_once(partial(copy_context().run, work))

    async def do(self, need: Need, work: Callable[[Hosted], _T]) -> _T:
        return await self._with_workspace(need, work, self.work)

    async def do_and_go_on(self, need: Need, work: Callable[[Hosted], tuple[_T, Callable[[], None]]]) -> _T:
        """`work` also gives what its thread does next, which holds neither the project's turn nor the workspace."""

        return await self._with_workspace(need, work, self._work_and_go_on)

    async def _work_and_go_on(self, work: Callable[[], tuple[_T, Callable[[], None]]]) -> _T:
        async with self.service.turns.turn(self.name.project):
            self.require_token_in_force()
            return await self.service.turns.threads.run_and_go_on(partial(copy_context().run, work))

    async def _with_workspace(
        self, need: Need, work: Callable[[Hosted], _U], on_a_thread: Callable[[Callable[[], _U]], Awaitable[_T]]
    ) -> _T:
        """The thread that does the work checks the workspace's settings first, which spares a trip to another."""

        def if_up_to_date() -> _U:
            if ws.is_outdated():
                raise _OutdatedError
            return work(ws)

        try:
            async with self.lease(need, up_to_date=False) as ws:
                return await on_a_thread(if_up_to_date)
        except _OutdatedError:
            async with self.lease(need) as ws:
                return await on_a_thread(partial(work, ws))

    async def inspect(self, read: Callable[[str], _T]) -> _T:
        """Call one of the home's methods that do not wake it, once the records held in memory have been saved."""
        await self.service.residents.unbarred(self.name)
        opened = self.service.residents.of(self.name)

        def caught_up() -> _T:
            for ws in opened:
                ws._ledger.recorder.drain()
            return read(str(self.name))

        return await self.work(caught_up)


def _refuse_unknown_parameters(connection: HTTPConnection) -> None:
    """As in a body: a slip must not turn an append into a replacement, or leave the tools writable."""
    if connection.scope["query_string"]:
        fields = connection.scope["route"].dependant.query_params
        known = {name for each in fields for name in getattr(each.field_info.annotation, "model_fields", [each.alias])}
        if unknown := connection.query_params.keys() - known:
            listed = ", ".join(sorted(known)) or "none"
            raise refusal("invalid_argument", f"There is no parameter {min(unknown)!r:.80}. This route has: {listed}.")


async def _caller(connection: HTTPConnection) -> Caller:
    return Caller(connection)


async def _visit(connection: HTTPConnection, project: NamePart, name: NamePart) -> Visit:
    return Visit(connection, Name.parse(f"{project}/{name}"))


Calling = Annotated[Caller, Depends(_caller)]
Visiting = Annotated[Visit, Depends(_visit)]


def workspace_router(tag: str) -> APIRouter:
    return APIRouter(prefix=WORKSPACE, tags=[tag])
