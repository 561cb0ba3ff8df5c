"""Idle workspaces whose database lies in a bucket, and comes back on use."""
