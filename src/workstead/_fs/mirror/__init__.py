"""The directory channel: a disposable copy of the durable trees, for backends that run real processes."""

from workstead._fs.mirror.mirror import Collected, Mirror

__all__ = ["Collected", "Mirror"]
