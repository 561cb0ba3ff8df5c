"""Values to and from JavaScript: JSON, with runs of bytes carried beside it. `core/bridge.js` is the other end."""

import errno
import json
import os

from workstead._worker.javascript.limits import CALL

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any

Packet = tuple[bytes, list[bytes]]

TOO_LARGE = f"File too large (the JavaScript isolate moves up to {CALL >> 20} MiB in one call)"
_BYTES = "\0bytes"
_CODES = {**errno.errorcode, errno.ENOTSUP: "ENOTSUP", errno.EAGAIN: "EAGAIN"}


def unpack(text: bytes, blobs: list[bytes]) -> "Any":
    if not blobs:
        return json.loads(text)
    return json.loads(text, object_hook=lambda found: blobs[found[_BYTES]] if _BYTES in found else found)


def pack(error: "dict[str, Any] | None", value: object, ticket: int | None = None) -> Packet:
    """A call's outcome. `ticket` says which call, if it was not waited for."""
    blobs: list[bytes] = []

    def set_aside(data: object) -> dict[str, int]:
        if not isinstance(data, bytes | bytearray | memoryview):
            raise TypeError(f"{type(data).__name__} is not a JSON value")
        blobs.append(bytes(data))
        return {_BYTES: len(blobs) - 1}

    text = json.dumps([error, value, ticket], default=set_aside, allow_nan=False, separators=(",", ":")).encode()
    if len(text) > CALL or sum(map(len, blobs)) > CALL:
        raise OSError(errno.EFBIG, TOO_LARGE)
    return text, blobs


def answer(
    functions: "Mapping[str, Callable[..., Any]]",
    request: Packet,
    ticket: int | None = None,
    own_errors: tuple[type[Exception], ...] = (),
) -> Packet:
    """Make the call that a packet asks for. The errors that a script can cause go back to it as data."""
    error: dict[str, Any]
    try:
        name, *arguments = unpack(*request)
        return pack(None, functions[name](*arguments), ticket)
    except OSError as failure:
        number = failure.errno or errno.EIO
        error = {"message": failure.strerror or str(failure), "errno": number, "code": _CODES.get(number, "UNKNOWN")}
        if isinstance(failure.filename, str | bytes):
            error["path"] = os.fsdecode(failure.filename)
        error |= getattr(failure, "details", {})
    except own_errors as failure:
        error = {"message": str(failure), **getattr(failure, "details", {})}
    except (TypeError, ValueError, OverflowError, RecursionError) as failure:
        error = {"message": str(failure), "name": "TypeError", **getattr(failure, "details", {})}
    return pack(error, None, ticket)
