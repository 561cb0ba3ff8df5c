"""What a tool call gives back."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Image:
    media_type: str  # such as image/png
    data: bytes = field(repr=False)


@dataclass(frozen=True, slots=True)
class ToolResult:
    """What to hand back to the model. `text` is bounded, never empty, and always valid Unicode."""

    text: str
    is_error: bool = False
    images: list[Image] = field(default_factory=list)
