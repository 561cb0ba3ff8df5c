"""Give a port in the container a URL, and take it away."""

import time
from datetime import UTC, datetime
from typing import Annotated

from fastapi import Request, Response
from pydantic import Field

from workstead._errors import UnavailableError
from workstead._home.publishing import LONGEST_LIFE
from workstead._server.hosted import Hosted
from workstead._server.replies import reply
from workstead._server.visit import Body, Visiting, workspace_router
from workstead._wire.failures import refusal
from workstead._workspace.exposing import ports_of
from workstead.backends._container.ports import _check

router = workspace_router("links")


class Port(Body):
    port: Annotated[int, Field(strict=True, description="On the container's loopback")]


class Exposing(Port):
    expires: float | None = Field(default=None, gt=0, le=LONGEST_LIFE, description="Seconds, or --preview-expires")


@router.post("/expose", response_model=str)
async def expose_port(visit: Visiting, request: Request, body: Exposing) -> Response:
    """A signed URL for HTTP and WebSockets, which needs no token. A second call gives the same, with a new expiry."""
    visit.require("write")
    previews, settings = visit.service.previews, visit.service.settings
    if previews.listener is None or (settings.url and not settings.preview_url):
        raise UnavailableError(
            "This server is behind a proxy, and has no address for previews. It needs --preview-url."
        )
    host = request.url.hostname or settings.host  # as this caller reaches the machine
    port = request.scope.get("preview_port") or previews.listener.getsockname()[1]  # in a fleet, of that machine too
    listener = f"{f'[{host}]' if ':' in host else host}:{port}"

    def expose(ws: Hosted) -> str:
        ports_of(ws.runtime)  # refuses a workspace, or a token, that has no container
        _require_every_container(ws)
        _check(body.port)
        until = time.time() + (body.expires or settings.preview_expires)
        detail = f"a preview, until {datetime.fromtimestamp(int(until), UTC).isoformat()}"
        held = previews.passes.grant(visit.name, body.port, until)
        ws._ledger.recorder.record("expose", str(body.port), detail=detail)
        return previews.origins.url_of(held, listener)

    return reply(await visit.do("write", expose))


def _require_every_container(ws: Hosted) -> None:
    """A preview leads to whichever of them listens on its port."""
    allowed = ws.occupant.backends
    for each in ws._ledger.store.setting("backends") or ():
        if allowed is not None and each["kind"] == "container" and each["id"] not in allowed:
            raise refusal("forbidden", f"A preview reaches every container, and this token may not use {each['id']}.")


@router.post("/unexpose", status_code=204)
async def unexpose_port(visit: Visiting, body: Port) -> Response:
    """Ends the URL for good, and its connections."""
    previews = visit.service.previews

    def unexpose(ws: Hosted) -> None:
        _check(body.port)
        previews.passes.revoke(visit.name, body.port)
        ws._ledger.recorder.record("unexpose", str(body.port), detail="a preview")

    await visit.do("write", unexpose)
    previews.end_lapsed(visit.name)
    return Response(status_code=204)
