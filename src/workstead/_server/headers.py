"""Read a request's header. Starlette's way raises an exception inside for each one that is absent."""

from starlette.types import Scope


def header(scope: Scope, name: bytes, default: str = "") -> str:
    """`name` is in lower case."""
    for key, value in scope["headers"]:
        if key == name:
            return str(value, "latin-1")
    return default
