"""The console's page and files. They hold nothing private, so they take no token."""

import secrets
from functools import cache
from importlib.resources import files

from fastapi import APIRouter, Response

from workstead._wire.failures import refusal

router = APIRouter(include_in_schema=False)

_TYPES = {"js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}
# A nonce and not 'self', since what agents publish is served from this origin too.
_POLICY = (
    "default-src 'none'; script-src 'nonce-{0}'; style-src 'nonce-{0}'; img-src 'self' data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; "
    "trusted-types 'none'"
)


@cache
def _shipped() -> dict[str, bytes]:
    return {each.name: each.read_bytes() for each in files("workstead._server").joinpath("console").iterdir()}


@router.get("/")
async def get_console() -> Response:
    nonce = secrets.token_urlsafe(18)
    headers = {
        "content-security-policy": _POLICY.format(nonce),
        "cross-origin-opener-policy": "same-origin",
        "referrer-policy": "no-referrer",
    }
    return Response(_shipped()["index.html"].replace(b"NONCE", nonce.encode()), headers=headers, media_type="text/html")


@router.get("/console/{name}")
async def get_console_file(name: str) -> Response:
    if name not in _shipped() or (kind := name.rpartition(".")[2]) not in _TYPES:
        raise refusal("not_found", "The console has no such file. It is at the server's root.")
    return Response(_shipped()[name], media_type=_TYPES[kind])
