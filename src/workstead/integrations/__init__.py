"""Adapters for agent frameworks. Each module is named for its framework, and needs the extra of that name."""

__all__: list[str] = []
