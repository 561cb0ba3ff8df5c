"""The facade: one object that ties a workspace's files, runtime and tools together."""
