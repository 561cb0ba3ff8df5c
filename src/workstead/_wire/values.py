"""Workstead's values as JSON, and back. Bytes are base64, and a name that is not UTF-8 has lone surrogates."""

import json
import os
from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

from workstead._fs.changes import Change
from workstead._runtime.result import Image, Result, Status
from workstead._wire.calls import hints_of

as_json = json.JSONEncoder(separators=(",", ":")).encode  # in ASCII, so that nothing can end a line of the log


@dataclass(frozen=True)
class RunResult:
    """How a run ended. A stream that is not UTF-8 has U+FFFD in its text, and its exact bytes in base64."""

    id: str
    backend: str
    status: Status
    exit_code: int
    duration: float
    stdout: str
    stderr: str
    stdout_base64: bytes | None
    stderr_base64: bytes | None
    truncated: bool
    notices: list[str]
    value: Any
    changes: list[Change]
    images: list[Image]


def dumps(value: Any) -> bytes:
    return as_json(encode(value)).encode()


def encode(value: Any) -> Any:
    if value is None or isinstance(value, (str, int, float)):
        return value
    if type(value) is list:
        return [*map(encode, value)]
    if isinstance(value, bytes):
        return b64encode(value).decode()
    if isinstance(value, Result):
        return _encode_result(value)
    if is_dataclass(value):
        return {each.name: encode(getattr(value, each.name)) for each in fields(value) if each.name[0] != "_"}
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {key: encode(item) for key, item in value.items()}
    return [*map(encode, value)] if isinstance(value, Iterable) else os.fspath(value)


def decode(kind: Any, data: Any, **private: Any) -> Any:
    """A value of the type `kind`. Unknown fields, as from a newer server, are ignored."""
    origin, parts = get_origin(kind), get_args(kind)
    if data is None:
        return None
    if origin in (Union, UnionType):
        return decode(next(part for part in parts if part is not NoneType), data)
    if origin in (list, tuple):
        return origin(decode(parts[0], item) for item in data)
    if kind is bytes:
        return b64decode(data)
    if kind is Result:
        return _decode_result(data)
    if origin is None and (is_dataclass(kind) or hasattr(kind, "_fields")):
        known = {name: decode(hint, data[name]) for name, hint in hints_of(kind).items() if name in data}
        return kind(**known, **private)
    return data


def exact_text(data: bytes) -> str | None:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return None


def _encode_result(result: Result) -> dict[str, Any]:
    plain = ("id", "backend", "status", "exit_code", "duration", "truncated", "notices", "value")
    encoded = {name: getattr(result, name) for name in plain}
    for stream, data in (("stdout", result.stdout_bytes), ("stderr", result.stderr_bytes)):
        text = exact_text(data)
        encoded[stream] = data.decode(errors="replace") if text is None else text
        encoded[f"{stream}_base64"] = encode(data) if text is None else None
    return encoded | {"changes": encode(result.changes), "images": encode(result.images)}


def _decode_result(data: dict[str, Any]) -> Result:
    sent = vars(decode(RunResult, data))
    for stream in ("stdout", "stderr"):
        text, exact = sent.pop(stream), sent.pop(f"{stream}_base64")
        sent[f"{stream}_bytes"] = exact or text.encode()
    return Result(**sent)
