"""Folders from elsewhere, by fsspec URL: shown read-only at a path, listed once and fetched on first use."""

from workstead._fs.mounts.mount import Mount
from workstead._fs.mounts.table import Mounts

__all__ = ["Mount", "Mounts"]
