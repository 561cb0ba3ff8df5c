"""The shell isolate: bashkit in a worker process, over the workspace's own files."""
