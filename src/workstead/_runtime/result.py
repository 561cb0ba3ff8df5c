"""What a run gives back."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from workstead._fs.changes import Change

Status = Literal["completed", "timed_out", "cancelled", "refused", "lost"]
Stream = Literal["stdout", "stderr"]

EXIT_CODES: dict[Status, int] = {"timed_out": 124, "lost": 125, "refused": 126, "cancelled": 130}


class OutputEvent(NamedTuple):
    stream: Stream
    data: bytes


class Route(NamedTuple):
    """Where `auto` would start a command, and why."""

    backend: str
    reason: str


@dataclass(frozen=True, slots=True)
class Image:
    media_type: str  # such as image/png
    data: bytes = field(repr=False)


@dataclass(frozen=True)
class Result:
    """How a run ended. Its changes are durable by the time this exists."""

    id: str  # also the step's
    backend: str  # the one that gave the answer
    status: Status
    exit_code: int
    duration: float
    stdout_bytes: bytes = b""
    stderr_bytes: bytes = b""
    truncated: bool = False
    notices: list[str] = field(default_factory=list)
    value: Any = None
    changes: list[Change] = field(default_factory=list)
    images: list[Image] = field(default_factory=list)  # a cell's figures, which its step does not keep

    @cached_property
    def stdout(self) -> str:
        """As text, with U+FFFD for bytes that are not UTF-8."""
        return self.stdout_bytes.decode(errors="replace")

    @cached_property
    def stderr(self) -> str:
        return self.stderr_bytes.decode(errors="replace")
