"""A fleet on a Ray cluster. Ray starts and restarts one server a node, and the bucket decides who owns what."""
