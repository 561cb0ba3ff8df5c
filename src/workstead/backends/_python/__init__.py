"""The Python isolate."""
