"""For Prometheus."""

from fastapi import APIRouter, Response

from workstead._server.visit import Calling
from workstead._wire.failures import refusal

router = APIRouter(tags=["home"])

_TEXT = "text/plain; version=0.0.4; charset=utf-8"


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def get_metrics(caller: Calling) -> Response:
    """It takes a token with no scope, which may be read-only."""
    if caller.token.project is not None:
        raise refusal("forbidden", "This token has a scope, and the metrics are of the whole server. Use one without.")
    return Response(await caller.service.metrics.text(), media_type=_TEXT)
