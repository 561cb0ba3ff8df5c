"""What is stored between runs: Monty's dump, and what we need to know about the code in it."""

import hashlib
import json
import zlib
from dataclasses import dataclass, field
from pathlib import Path

import pydantic_monty

from workstead._worker.python import limits

GUEST = {file.stem: file.read_text("utf-8") for file in sorted(Path(__file__).with_name("guest").glob("*.monty"))}

_FORMAT = 1
_DIGEST_BYTES = 32
# A dump holds compiled guest code, so it fits only the Monty and the guest that made it.
_VERSION = hashlib.sha256(json.dumps([_FORMAT, pydantic_monty.__version__, GUEST]).encode()).digest()


class UnusableError(Exception):
    """The message says why."""


@dataclass
class State:
    runs: int = 0
    sources: dict[str, list[str]] = field(default_factory=dict)  # for tracebacks: a name to show, and the text
    defined: list[str] = field(default_factory=list)  # the names of the scripts' own functions and classes
    had_args: bool = False
    generation: int = 0  # of the workspace's modules
    root: str = ""
    modules: dict[str, str | None] = field(default_factory=dict)  # this generation's paths, and their versions

    def packed(self, dump: bytes) -> bytes:
        body = _VERSION + json.dumps(vars(self)).encode() + b"\n" + dump
        if len(body) <= limits.VARIABLES:
            body = zlib.compress(body, 1)
        return hashlib.sha256(body).digest() + body

    @classmethod
    def unpacked(cls, stored: bytes) -> tuple["State", bytes]:
        if len(stored) > limits.VARIABLES:
            raise UnusableError(f"they pass the limit of {limits.VARIABLES >> 20} MiB")
        digest, body = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        try:
            if hashlib.sha256(body).digest() != digest:
                raise ValueError
            body = zlib.decompressobj().decompress(body, limits.VARIABLES)
            if not body.startswith(_VERSION):
                raise UnusableError("another version of the Python isolate stored them")
            described, _, dump = body[_DIGEST_BYTES:].partition(b"\n")
            return cls(**json.loads(described)), dump
        except (ValueError, TypeError, zlib.error):
            raise UnusableError("they are damaged") from None
