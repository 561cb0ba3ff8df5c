"""Real CPython in a container of its own, with variables that last between runs."""
