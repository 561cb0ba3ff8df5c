"""Runs: the `Backend` protocol, the choice of a backend, and each run's way from source to committed step."""
