"""`workstead serve`: workspaces over HTTP, for other processes and machines."""
