"""E2B's routes, put together. They have their own keys and errors, and are left out of /openapi.json."""

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from workstead._server.e2b.access import Doorkeeper, is_for_e2b
from workstead._server.e2b.failures import unsupported
from workstead._server.e2b.hearing_out import hearing_out
from workstead._server.e2b.protocol import invalid
from workstead._server.e2b.routes import control, copies, files, filesystem, process
from workstead._server.gatekeeper import cause_of
from workstead._server.service import Service

_ROUTERS = (process, files, filesystem, control, copies)


class E2bDoor:
    """Takes E2B's requests aside, and passes the others on."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._others = app
        self._app = e2b = FastAPI(
            openapi_url=None,
            redirect_slashes=False,
            telemetry={"tracing": False, "metrics": False, "logs": False},
            exception_handlers={HTTPException: _refused_by_framework, RequestValidationError: _invalid},
        )
        e2b.state.service = service
        e2b.add_middleware(Doorkeeper, service=service)
        for module in _ROUTERS:
            e2b.include_router(module.router)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if is_for_e2b(scope):
            await self._app(scope, *hearing_out(scope, receive, send))
        else:
            await self._others(scope, receive, send)


async def _refused_by_framework(request: Request, error: HTTPException) -> Response:
    is_unknown = error.status_code in (404, 405)
    raise unsupported(f"{request.method} {request.scope['path']:.100}") if is_unknown else cause_of(error)


async def _invalid(request: Request, error: RequestValidationError) -> Response:
    raise invalid(error.errors())
