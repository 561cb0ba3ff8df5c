"""The container: real Linux under bubblewrap, over the directory channel."""
