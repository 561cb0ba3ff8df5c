"""What a tool call gives back."""

from dataclasses import dataclass, field

from workstead._runtime.result import Image as Image


@dataclass(frozen=True, slots=True)
class ToolResult:
    """What to hand back to the model. `text` is bounded, never empty, and always valid Unicode."""

    text: str
    is_error: bool = False
    images: list[Image] = field(default_factory=list)
