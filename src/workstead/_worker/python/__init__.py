"""The Python isolate's engine. Monty runs a script in a process of its own, and this supplies what Monty lacks.

`guest/` holds the part that runs inside Monty, in the subset of Python that it takes.
"""
