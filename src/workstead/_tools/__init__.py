"""What a model calls."""

from workstead._tools.result import Image, ToolResult
from workstead._tools.tools import Tools

__all__ = ["Image", "ToolResult", "Tools"]
