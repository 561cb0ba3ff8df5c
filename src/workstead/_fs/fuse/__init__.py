"""The FUSE channel: the database itself as a mounted file system, behind the same door as every other use."""

from workstead._fs.fuse.library import missing_fuse

__all__ = ["missing_fuse"]
