"""E2B's routes. Those of `control` take an API key, and the others a sandbox's access token."""
