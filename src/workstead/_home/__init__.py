"""The folder where workspaces live."""
