"""The routes, put together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

import workstead
from workstead import InvalidArgumentError, __version__
from workstead._server.e2b.app import E2bDoor
from workstead._server.gatekeeper import Gatekeeper, cause_of
from workstead._server.observer import Observer
from workstead._server.replies import Failed, failed, reply
from workstead._server.routes import (
    audit,
    calls,
    cloning,
    console,
    files,
    fleet,
    home,
    hosts,
    links,
    listing,
    mcp,
    metrics,
    previews,
    runs,
    terminals,
    timeline,
    tools,
    transfer,
    workspaces,
)
from workstead._server.service import Service
from workstead._server.shortcuts import Shortcuts
from workstead._wire.failures import refusal

# The router tries them in order, so the most used come first.
_ROUTERS = (
    files,
    runs,
    tools,
    mcp,
    workspaces,
    calls,
    audit,
    timeline,
    hosts,
    terminals,
    transfer,
    links,
    previews,
    cloning,
    listing,
    home,
    fleet,
    metrics,
    console,
)


def build(service: Service) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        tidying = asyncio.create_task(service.keep_tidy())
        try:
            archiving = service.archiver.running() if service.archiver else nullcontext()
            joined = service.node.running(app) if service.node else nullcontext()
            async with archiving, joined, service.previews.serving(), service.sandboxes.running():
                yield
        finally:
            tidying.cancel()
            await service.residents.close_all()
            await service.turns.threads.finish()

    app = _App(
        title="Workstead",
        version=__version__,
        summary="A computer for every AI agent. Durations are seconds, and bytes in JSON are base64.",
        lifespan=lifespan,
        docs_url=None,  # those pages load scripts from other hosts
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # its spans would hold links' signatures
        responses={"4XX": {"model": Failed}, "5XX": {"model": Failed}},
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={HTTPException: _refused_by_framework, RequestValidationError: _invalid},
    )
    app.state.service = service
    app.add_middleware(Shortcuts, routers=[module.router for module in _ROUTERS])
    app.add_middleware(Gatekeeper, service=service)
    app.add_middleware(E2bDoor, service=service)
    if service.node:
        app.add_middleware(service.node.routing)
    app.add_middleware(Observer, metrics=service.metrics, lines=service.lines)  # the last added is the first passed
    for module in _ROUTERS:
        app.include_router(module.router)

    @app.get("/healthz", openapi_extra={"security": []})
    async def check_health() -> Response:
        """200 while it takes new work, and 503 once it is shutting down, or while it cannot reach its bucket."""
        if service.runs.draining:
            raise refusal("shutting_down", "The server is shutting down.")
        if service.node and not service.node.members.lease.is_in_force:
            raise refusal("bucket_unreachable", "This node cannot renew its lease in the fleet's bucket.")
        return reply({"status": "ok", "version": __version__})

    return app


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """With the token, which is checked before any route and so is in no signature."""
        described = super().openapi()
        for name, schema in (schemas := described["components"]["schemas"]).items():
            if "prefixItems" in schema:  # a named tuple, which travels as an object
                fields = dict(zip(getattr(workstead, name)._fields, schema["prefixItems"], strict=True))
                schemas[name] = {"title": name, "type": "object", "properties": fields, "required": list(fields)}
        described["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        return described | {"security": [{"token": []}]}


async def _refused_by_framework(request: Request, error: HTTPException) -> Response:
    answer = failed(cause_of(error), request.app.state.service.home.path)
    answer.headers.update(error.headers or {})
    return answer


async def _invalid(request: Request, error: RequestValidationError) -> Response:
    """It never repeats a value, which may be a secret."""
    problems = [f"{'.'.join(map(str, each['loc'])):.100}: {each['msg']}" for each in error.errors()[:5]]
    hint = " Send JSON with Content-Type: application/json." * isinstance(error.body, bytes)
    return failed(InvalidArgumentError(f"{'; '.join(problems)}.{hint}"), request.app.state.service.home.path)
