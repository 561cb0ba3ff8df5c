"""`workstead://project/name/path`, for pandas and everything else that takes an fsspec URL."""

from workstead.integrations.fsspec._filesystem import WorksteadFileSystem

__all__ = ["WorksteadFileSystem"]
