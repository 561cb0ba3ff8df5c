"""The commands. Each is a function of the call and its parsed arguments, and may return an exit code."""
