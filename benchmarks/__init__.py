"""Workstead measured against its targets. Run `python -m benchmarks [TOPIC...]`."""
