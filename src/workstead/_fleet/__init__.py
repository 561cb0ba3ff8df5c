"""A home whose truth is in a bucket, which several nodes share. docs/fleet-design.md has the protocol."""
