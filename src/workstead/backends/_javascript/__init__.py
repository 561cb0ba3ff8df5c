"""The JavaScript isolate."""
