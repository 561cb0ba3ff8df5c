"""The Connect protocol with JSON, in which the SDKs call `process.Process` and `filesystem.Filesystem`."""

import json
import struct
from collections.abc import AsyncGenerator
from contextlib import aclosing
from pathlib import Path
from typing import Any, TypeVar

from fastapi import Request, Response
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from workstead._server.e2b.failures import E2bError, Told, told_of, unsupported
from workstead._server.json_bound import JsonBound
from workstead._server.replies import Head, Streamed

STREAM = "application/connect+json"
_HEADERS = {"content-type": STREAM, "x-accel-buffering": "no"}
_PREFIX = struct.Struct(">BI")  # flags, and the length of what follows
_LAST = 2
_LARGEST = 16 << 20

Messages = AsyncGenerator[dict[str, Any], None]


class Message(BaseModel):
    """A field that is not known is refused, since it may ask for something that would then not happen."""

    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, extra="forbid", allow_inf_nan=False)


_M = TypeVar("_M", bound=Message)


def invalid(errors: Any) -> E2bError:
    """From pydantic's. It never repeats a value, which may be a secret."""
    for each in errors:
        if each["type"] == "extra_forbidden":
            return unsupported(f"the option {each['loc'][-1]!s:.100}")
    return E2bError(400, "; ".join(f"{'.'.join(map(str, each['loc'])):.100}: {each['msg']}" for each in errors[:5]))


async def received(request: Request, kind: type[_M]) -> AsyncGenerator[_M, None]:
    held = bytearray()
    async for data in request.stream():
        held += data
        while len(held) >= _PREFIX.size:
            flags, size = _PREFIX.unpack_from(held)
            if flags or size > _LARGEST:
                raise E2bError(400, f"Send {STREAM}, uncompressed, in messages of at most {_LARGEST >> 20} MiB.")
            if len(held) < (end := _PREFIX.size + size):
                break
            JsonBound().feed(message := bytes(held[_PREFIX.size : end]))
            try:
                yield kind.model_validate_json(message)
            except ValidationError as error:
                raise invalid(error.errors()) from None
            del held[:end]
    if held:
        raise E2bError(400, "The request ends in the middle of a message.")


async def only_message(request: Request, kind: type[_M]) -> _M:
    found = None
    async for message in received(request, kind):
        if found is not None:
            raise E2bError(400, "This call takes one message.")
        found = message
    if found is None:
        raise E2bError(400, "The request holds no message.")
    return found


def timeout_of(request: Request) -> float | None:
    given = request.headers.get("connect-timeout-ms", "0")
    if not (given.isascii() and given.isdigit() and len(given) <= 10):
        raise E2bError(400, "Connect-Timeout-Ms is a whole number of at most ten digits.")
    return int(given) / 1000 or None


def whole_stream(*messages: dict[str, Any], failure: Told | None = None) -> Response:
    """A stream's error is in its last message, and not in its status."""
    return Response(b"".join(map(_framed, messages)) + _ending(failure), headers=_HEADERS)


def streamed(messages: Messages, home: Path) -> Response:
    async def parts() -> AsyncGenerator[Head | bytes, None]:
        failure = None
        async with aclosing(messages):
            first = await anext(messages)
            yield Head(200, _HEADERS)
            yield _framed(first)
            try:
                async for message in messages:
                    yield _framed(message)
            except Exception as error:
                failure = told_of(error, home)
        yield _ending(failure)

    return Streamed(parts())


def _ending(failure: Told | None) -> bytes:
    return _framed({"error": {"code": failure.connect_code, "message": failure.message}} if failure else {}, _LAST)


def _framed(message: dict[str, Any], flags: int = 0) -> bytes:
    data = json.dumps(message, separators=(",", ":")).encode()
    return _PREFIX.pack(flags, len(data)) + data
