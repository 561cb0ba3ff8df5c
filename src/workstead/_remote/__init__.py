"""`workstead.connect`: the same workspace, on a server."""
